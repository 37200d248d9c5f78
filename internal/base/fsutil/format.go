package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/advice"
)

// formatFile says how the directory that holds it is laid out.
const formatFile = "format.json"

type format struct {
	Version int `json:"version"`
}

// UseDirectory makes dir if need be, and marks it as laid out in a version of its format.
// If a later release has marked it, the error is [ErrNewerFormat].
func UseDirectory(dir string, version int) error {
	path := filepath.Join(dir, formatFile)
	if _, err := ReadJSON[format](path, version, 1<<10); !errors.Is(err, fs.ErrNotExist) {
		return advice.Wrap(err, "remove "+dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return WriteJSON(path, format{version}, 0o600)
}
