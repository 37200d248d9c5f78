package state

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
)

// SetupLog returns the file with the requests of the last setup of a spec. It outlasts a run whose setup has failed.
func (w Workspace) SetupLog(spec string) string {
	return filepath.Join(w.Dir, fmt.Sprintf("setup-%.8x.log", sha256.Sum256([]byte(spec))))
}
