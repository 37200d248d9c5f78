// Package tree carries directories between the host and a sandbox that does not see its files.
//
// Towards the sandbox a tree is a tar archive. Back from it come a [Listing] and
// then an archive of the files that the host asks for; both are hostile.
package tree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// An Archive is being written. All of its files have one owner.
type Archive struct {
	*tar.Writer
	UID, GID int
	Unmark   bool // The names on disk are spelled by [fsutil.MarkCase], and the archive gets the real ones.
}

// WriteHeader is as in [tar.Writer].
func (a Archive) WriteHeader(h *tar.Header) error {
	if a.Unmark {
		h.Name = fsutil.UnmarkCase(h.Name)
		h.Linkname = fsutil.UnmarkCase(h.Linkname)
	}
	return a.Writer.WriteHeader(h)
}

// header describes a directory, a regular file or a symlink. For anything else it is nil.
func (a Archive) header(path, name string, info fs.FileInfo) (*tar.Header, error) {
	h := &tar.Header{
		Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Uid: a.UID, Gid: a.GID, Format: tar.FormatPAX,
	}
	var err error
	switch {
	case info.IsDir():
		h.Typeflag = tar.TypeDir
		if info.Mode()&fs.ModeSticky != 0 {
			h.Mode |= syscall.S_ISVTX
		}
	case info.Mode().IsRegular():
		h.Typeflag = tar.TypeReg
		h.Size = info.Size()
	case info.Mode()&fs.ModeSymlink != 0:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = os.Readlink(path)
	default:
		return nil, nil
	}
	return h, err
}

// AddTree adds the file or the directory at root as name, without following symlinks. It
// leaves out what the user cannot read, and what is neither a file nor a directory.
func (a Archive) AddTree(root, name string) error {
	linked := map[[2]uint64]string{}
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path == root {
			err = a.add(path, name, info, linked)
		} else if err == nil {
			err = a.add(path, filepath.Join(name, path[len(root):]), info, linked)
		}
		if path != root && (errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist)) {
			return nil
		}
		return err
	})
}

// ErrShrank is the error for a file that became shorter while it was read. The archive goes on.
var ErrShrank = errors.New("it changed while it was read")

func (a Archive) add(path, name string, info fs.FileInfo, linked map[[2]uint64]string) error {
	h, err := a.header(path, name, info)
	if h == nil || err != nil {
		return err
	}
	if h.Typeflag != tar.TypeReg {
		return a.WriteHeader(h)
	}
	f, err := os.OpenFile(path, fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if st, ok := info.Sys().(*syscall.Stat_t); ok && st.Nlink > 1 && linked != nil {
		id := [2]uint64{uint64(st.Dev), st.Ino} //nolint:unconvert // Dev is narrower on macOS
		h.Linkname = linked[id]
		if h.Linkname != "" {
			h.Typeflag = tar.TypeLink
			h.Size = 0
			return a.WriteHeader(h)
		}
		linked[id] = name
	}
	if err := a.WriteHeader(h); err != nil {
		return err
	}
	n, _ := io.CopyN(a, f, h.Size) // A failure to write shows again below.
	if n == h.Size {
		return nil
	}
	if _, err := io.CopyN(a, zeros{}, h.Size-n); err != nil {
		return err
	}
	return &fs.PathError{Op: "read", Path: path, Err: ErrShrank}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// In the answer to a request for files, these entries are not files.
const (
	Retraction = tar.TypeFifo // The entry before this one is not to be used.
	End        = tar.TypeDir  // The answer is complete: any file that it lacks is gone.
)

// SendFiles writes those of the named files and symlinks below dir that still are such.
func SendFiles(w io.Writer, dir string, names []string) error {
	a := Archive{Writer: tar.NewWriter(w)}
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if err != nil || info.IsDir() {
			continue
		}
		// Any other error is either about this file alone, which is then left out, or shows again at the end.
		if err := a.add(path, name, info, nil); errors.Is(err, ErrShrank) {
			_ = a.WriteHeader(&tar.Header{Typeflag: Retraction, Name: name})
		}
	}
	if err := a.WriteHeader(&tar.Header{Typeflag: End, Name: "."}); err != nil {
		return err
	}
	return a.Close()
}

// Unpack replaces what is at root with a trusted archive whose top is ".". With readOnly, nothing in it keeps a write permission.
func Unpack(r io.Reader, root string, readOnly bool) error {
	parent := filepath.Dir(root)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	if info, err := os.Stat(parent); err == nil && info.Mode()&0o200 == 0 { // The parent is part of another read-only tree.
		_ = os.Chmod(parent, info.Mode()|0o200)
		defer func() { _ = os.Chmod(parent, info.Mode()) }()
	}
	// What is at root may itself have to stay: it can be a mount, or lie in a directory of another user's.
	stays := errors.Is(fsutil.RemoveAll(root), fs.ErrPermission)
	type directory struct {
		path string
		perm fs.FileMode
	}
	var dirs []directory
	archive := tar.NewReader(r)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		path := filepath.Join(root, h.Name)
		perm := fs.FileMode(h.Mode)&fs.ModePerm | 0o400
		if readOnly {
			perm &^= 0o222
		}
		switch h.Typeflag {
		case tar.TypeDir:
			err = os.MkdirAll(path, 0o755)
			if perm != 0o755 {
				dirs = append(dirs, directory{path, perm | 0o500})
			}
		case tar.TypeSymlink:
			err = os.Symlink(h.Linkname, path)
		case tar.TypeLink:
			err = os.Link(filepath.Join(root, h.Linkname), path)
		default:
			if stays && path == root {
				err = overwrite(path, archive, perm)
			} else {
				err = fsutil.Create(path, archive, perm)
			}
			if err == nil {
				err = os.Chtimes(path, h.ModTime, h.ModTime)
			}
		}
		if err != nil {
			return err
		}
	}
	for _, d := range dirs {
		if err := os.Chmod(d.path, d.perm); err != nil {
			return err
		}
	}
	return nil
}

// overwrite gives new content to a regular file that cannot be replaced.
func overwrite(path string, content io.Reader, perm fs.FileMode) error {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return &fs.PathError{Op: "replace", Path: path, Err: fs.ErrPermission}
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Chmod(path, perm)
}
