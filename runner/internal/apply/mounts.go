package apply

import (
	"errors"
	"path"
	"syscall"
)

// mountFinder finds the mount that a directory of the work tree lies in. No rename can leave a mount, so each needs its own stage.
type mountFinder struct {
	tree   Tree
	unused string            // a name that no directory has
	tops   map[string]string // by directory
}

// topOf returns the nearest mount point at or above dir, or ".".
func (m mountFinder) topOf(dir string) string {
	if dir == "." {
		return dir
	}
	top, known := m.tops[dir]
	if known {
		return top
	}
	top = dir
	if !m.isMountPoint(dir) {
		top = m.topOf(path.Dir(dir))
	}
	m.tops[dir] = top
	return top
}

func (m mountFinder) isMountPoint(dir string) bool {
	if m.device(dir) != m.device(path.Dir(dir)) {
		return true
	}
	// A bind mount can be of the same device. Linux refuses to rename into one before it looks for the file.
	err := m.tree.root.Rename(path.Join(path.Dir(dir), m.unused), path.Join(dir, m.unused))
	return errors.Is(err, syscall.EXDEV)
}

// device returns that of a directory, or zero if it cannot be read.
func (m mountFinder) device(dir string) uint64 {
	info, err := m.tree.root.Lstat(dir)
	if err != nil {
		return 0
	}
	return uint64(info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert // On macOS it has another type.
}
