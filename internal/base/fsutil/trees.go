package fsutil

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// RemoveAll is os.RemoveAll for trees whose directories have lost their
// owner's permissions, as Go's module cache and overlayfs leave them.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if parent, err := os.OpenRoot(filepath.Dir(path)); err == nil {
		restorePermissions(parent, filepath.Base(path))
		parent.Close()
	}
	return os.RemoveAll(path)
}

// restorePermissions descends by descriptor, so no depth is too great. What it cannot
// open is reported by the removal that follows.
func restorePermissions(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, e := range entries {
		if e.IsDir() {
			restorePermissions(dir, e.Name())
		}
	}
}

// Create writes a new file from r. It fails if anything is at path.
func Create(path string, r io.Reader, perm fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if _, err := io.Copy(f, r); err != nil {
		return errors.Join(err, f.Close())
	}
	return errors.Join(f.Chmod(perm), f.Close())
}

// CopyFile copies the file at src to the new file dst.
func CopyFile(dst, src string, perm fs.FileMode) error {
	f, err := os.Open(src)
	if err != nil {
		return err
	}
	defer f.Close()
	return Clone(dst, f, perm)
}

// CopyTree copies a trusted tree, keeping modes, symlinks and the hard links within it.
func CopyTree(dst, src string) error { return copyTree(dst, src, false) }

// LinkTree is [CopyTree] for two trees that share their files.
func LinkTree(dst, src string) error { return copyTree(dst, src, true) }

func copyTree(dst, src string, link bool) error {
	linked := map[uint64]string{}
	return filepath.Walk(src, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		to := dst + path[len(src):]
		switch {
		case info.IsDir():
			if err := os.MkdirAll(to, 0o700); err != nil {
				return err
			}
			return os.Chmod(to, info.Mode())
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(target, to)
		}
		if link {
			if err := os.Link(path, to); err == nil {
				return nil
			}
		}
		if st, ok := info.Sys().(*syscall.Stat_t); ok && st.Nlink > 1 {
			if first, ok := linked[st.Ino]; ok {
				return os.Link(first, to)
			}
			linked[st.Ino] = to
		}
		return CopyFile(to, path, info.Mode().Perm())
	})
}

// Sync flushes one file, or one directory's entries.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
