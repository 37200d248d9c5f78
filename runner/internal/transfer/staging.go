package transfer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// The limits of one copy.
const (
	maxEntries = 100_000
	maxBytes   = 4 << 30
	maxDepth   = 64
	maxPath    = 1000
)

// A tally holds the entries of an archive to the limits.
type tally struct {
	Result
	entries int
	sent    int64 // Unlike Bytes, this counts what is skipped too.
}

func (t *tally) count(h *tar.Header) error {
	const hint = "copy a part of it, or pack it first"
	t.entries++
	t.sent += min(h.Size, maxBytes+1)
	switch h.Typeflag {
	case tar.TypeDir:
	case tar.TypeReg:
		t.Files++
		t.Bytes += h.Size
	default:
		if h.Name == "." {
			return advice.Errorf("name the file itself", "it is a symlink, a special file or a .git")
		}
		t.Skipped = append(t.Skipped, text.Clip(h.Name, maxPath))
	}
	switch {
	case t.entries > maxEntries:
		return advice.Errorf(hint, "it has more than %d files and directories", maxEntries)
	case t.sent > maxBytes:
		return advice.Errorf(hint, "it holds more than %d GiB", maxBytes>>30)
	case strings.Count(h.Name, "/") >= maxDepth || len(h.Name) > maxPath:
		return advice.Errorf(hint, "it has a path of more than %d levels or %d bytes", maxDepth, maxPath)
	}
	return nil
}

// A staging is a copy that has arrived, in a directory of its own. It holds only directories and regular files.
type staging struct {
	tally
	top   string
	dirs  []string // by their paths from top, each before those within it
	files []string
}

// unpack reads a hostile archive. Each name must be new, and lie in a directory that came before it.
func (s *staging) unpack(r io.Reader) error {
	archive := tar.NewReader(r)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) && s.entries > 0 {
			_, err = io.CopyN(io.Discard, r, 1<<20) // The writer may still have an error to tell.
			if errors.Is(err, io.EOF) {
				return nil
			}
			return errors.Join(err, errors.New("the sandbox sent more than the archive"))
		}
		if err != nil {
			return err
		}
		if err := s.add(h, archive); err != nil {
			return err
		}
	}
}

func (s *staging) add(h *tar.Header, content io.Reader) error {
	if !isClean(h.Name) || (h.Name == ".") != (s.entries == 0) {
		return fmt.Errorf("the sandbox sent the name %.100q", h.Name)
	}
	switch {
	case inGitDir(path.Dir(h.Name)): // Its .git has been named already.
		return s.countUnseen(h)
	case treepath.IsGitDir(path.Base(h.Name)):
		h.Typeflag = tar.TypeFifo
	case h.Typeflag == tar.TypeLink && isClean(h.Linkname):
		// A second name for a file becomes a copy of it.
		if first, err := os.Open(filepath.Join(s.top, h.Linkname)); err == nil {
			defer first.Close()
			info, err := first.Stat()
			if err != nil {
				return err
			}
			h.Typeflag = tar.TypeReg
			h.Size = info.Size()
			content = first
		}
	}
	if err := s.count(h); err != nil {
		return err
	}
	at := filepath.Join(s.top, h.Name)
	switch h.Typeflag {
	case tar.TypeDir:
		s.dirs = append(s.dirs, h.Name)
		return os.Mkdir(at, 0o777)
	case tar.TypeReg:
		s.files = append(s.files, h.Name)
		return writeNew(at, content, h.Mode&0o100 != 0)
	}
	return nil
}

// countUnseen holds an entry that is not written to the limits, so that no archive is endless.
func (s *staging) countUnseen(h *tar.Header) error {
	return s.count(&tar.Header{Name: h.Name, Typeflag: tar.TypeDir, Size: h.Size})
}

func isClean(name string) bool { return filepath.IsLocal(name) && path.Clean(name) == name }

// writeNew takes no permission from the sandbox but the execute bit. The user's umask holds.
func writeNew(at string, content io.Reader, executable bool) error {
	perm := fs.FileMode(0o666)
	if executable {
		perm = 0o777
	}
	f, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// checkTarget refuses to write through a symlink, or over a file that the user has not given up.
func (s *staging) checkTarget(target string, overwrite bool) error {
	const hint = "move that away, or copy to another path"
	for _, dir := range s.dirs {
		at := filepath.Join(target, dir)
		if info, err := os.Lstat(at); err == nil && !info.IsDir() {
			return advice.Errorf(hint, "nothing was copied: %s is a symlink or a file, and not a directory", text.Name(at))
		}
	}
	var existing []string
	for _, file := range s.files {
		at := filepath.Join(target, file)
		info, err := os.Lstat(at)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !info.Mode().IsRegular():
			return advice.Errorf(hint, "nothing was copied: %s is there, and is no ordinary file", text.Name(at))
		default:
			existing = append(existing, at)
		}
	}
	if len(existing) > 0 && !overwrite {
		return advice.About(advice.Overwrite, "", errors.New("nothing was copied: it would replace "+text.Some(existing)),
			"copy to another path, or agree to replace files")
	}
	return nil
}

func (s *staging) moveTo(target string) error {
	if _, err := os.Lstat(target); errors.Is(err, fs.ErrNotExist) {
		return os.Rename(s.top, target)
	}
	parent, err := os.OpenRoot(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer parent.Close()
	name := filepath.Base(target)
	top := path.Join(filepath.Base(filepath.Dir(s.top)), filepath.Base(s.top))
	for _, dir := range s.dirs {
		if err := parent.MkdirAll(path.Join(name, dir), 0o777); err != nil {
			return err
		}
	}
	for _, file := range s.files {
		if err := parent.Rename(path.Join(top, file), path.Join(name, file)); err != nil {
			return err
		}
	}
	return nil
}

// read passes use a staged file and its size.
func (s *staging) read(file string, use func(io.Reader, fs.FileInfo) error) error {
	f, err := os.OpenFile(filepath.Join(s.top, file), fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return use(f, info)
}
