package fsutil

import (
	"fmt"
	"path/filepath"
)

// ReadWithin is [ReadRegular] for a name below root, whose symlinks are followed only as long as they stay there.
func ReadWithin(root, name string, limit int64) ([]byte, error) {
	actual := RealPath(filepath.Join(root, name))
	if !Within(actual, RealPath(root)) {
		return nil, fmt.Errorf("%s leads out of %s", name, root)
	}
	return ReadRegular(actual, limit)
}

// Overlap reports whether either path is [Within] the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }
