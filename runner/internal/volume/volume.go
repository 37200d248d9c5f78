// Package volume lays out a sandbox's private directories on the host: each a plain directory, or the layers of an overlay.
package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/stage"
)

// A tree with more than this is worth an overlay. Within one, rename(2) of a directory
// that came from below fails as across devices, so a small tree is better copied.
const (
	ManyFiles = 1000
	ManyBytes = 64 << 20
)

const maxBytes = 64 << 30

// A Dir is the path that a sandbox mounts.
type Dir string

func (d Dir) layer(name string) string { return filepath.Join(string(d)+stage.LayersSuffix, name) }

// Layered reports whether d is only where an overlay is mounted.
func (d Dir) Layered() bool {
	_, err := os.Lstat(d.layer(stage.Upper))
	return err == nil
}

// Top returns the directory that gets the sandbox's writes.
func (d Dir) Top() string {
	if d.Layered() {
		return d.layer(stage.Upper)
	}
	return string(d)
}

// Lower returns the path of one of the layers that stay as they are, from the top down.
func (d Dir) Lower(i int) string { return d.layer(stage.Lower + strconv.Itoa(i)) }

// Layers returns the directories whose files d shows, from the top down.
func (d Dir) Layers() []string {
	layers := []string{d.Top()}
	for i := 0; ; i++ {
		if _, err := os.Lstat(d.Lower(i)); err != nil {
			return layers
		}
		layers = append(layers, d.Lower(i))
	}
}

// Layer makes d an overlay.
func (d Dir) Layer(lower ...string) error {
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return err
	}
	if err := os.MkdirAll(d.layer(stage.Upper), 0o755); err != nil {
		return err
	}
	for i, dir := range lower {
		target, err := filepath.Rel(d.layer(""), dir)
		if err != nil {
			return err
		}
		if err := os.Symlink(target, d.Lower(i)); err != nil {
			return err
		}
	}
	return nil
}

// Remount readies d for another sandbox. A volatile overlay leaves a mark against being mounted again.
func (d Dir) Remount() error { return fsutil.RemoveAll(d.layer(stage.Work)) }

// Fill gives d the content of source, if source is a directory. The function overlay is told whether
// source is large, and chooses between an overlay on source and a copy of it.
func (d Dir) Fill(source string, overlay func(large bool) bool) error {
	if info, err := os.Lstat(source); err != nil || !info.IsDir() {
		return os.MkdirAll(string(d), 0o755)
	}
	if overlay(isLarge(source)) {
		return d.Layer(source)
	}
	return Merge(string(d), source, false)
}

func isLarge(dir string) bool {
	var files, size int64
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			files++
			size += info.Size()
		}
		if files > ManyFiles || size > ManyBytes {
			return fsutil.ErrTooLarge
		}
		return nil
	})
	return err != nil
}

// Untouched reports whether d is sure to hold nothing new.
func (d Dir) Untouched() bool {
	entries, err := os.ReadDir(d.Top())
	return err == nil && len(entries) == 0
}

// CopyTo makes dir a tree with all that d shows.
func (d Dir) CopyTo(dir string) error {
	if d.Layered() {
		if err := Merge(dir, fsutil.RealPath(d.Lower(0)), true); err != nil {
			return err
		}
	}
	return Merge(dir, d.Top(), false)
}

// Merge lays the tree at src over dst, as an overlay would. src is hostile: no symlink in it is followed, and what is
// neither a file nor a directory is left out. If link is set, files are hard-linked and not copied, so src must never change.
func Merge(dst, src string, link bool) error {
	root, err := os.OpenRoot(src)
	if err != nil {
		return err
	}
	defer root.Close()
	m := merger{link: link}
	if err := os.MkdirAll(dst, 0o755); err != nil {
		return err
	}
	return m.dir(dst, root)
}

type merger struct {
	link  bool
	bytes int64
}

func (m *merger) dir(dst string, src *os.Root) error {
	f, err := src.Open(".")
	if err != nil {
		return err
	}
	names, err := f.Readdirnames(-1)
	opaque := Opaque(f)
	f.Close()
	if err != nil {
		return err
	}
	if opaque {
		if err := os.RemoveAll(dst); err != nil {
			return err
		}
		if err := os.Mkdir(dst, 0o755); err != nil {
			return err
		}
	}
	for _, name := range names {
		err := m.entry(filepath.Join(dst, fsutil.UnmarkCase(name)), src, name)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (m *merger) entry(dst string, src *os.Root, name string) error {
	info, err := src.Lstat(name)
	if err != nil {
		return err
	}
	if old, err := os.Lstat(dst); err == nil && (!old.IsDir() || !info.IsDir()) {
		if err := os.RemoveAll(dst); err != nil {
			return err
		}
	}
	switch {
	case info.IsDir():
		sub, err := src.OpenRoot(name)
		if err != nil {
			return err
		}
		defer sub.Close()
		if err := os.MkdirAll(dst, info.Mode().Perm()|0o700); err != nil {
			return err
		}
		return m.dir(dst, sub)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := src.Readlink(name)
		if err != nil {
			return err
		}
		when := unix.NsecToTimeval(info.ModTime().UnixNano())
		if err := os.Symlink(fsutil.UnmarkCase(target), dst); err != nil {
			return err
		}
		return unix.Lutimes(dst, []unix.Timeval{when, when})
	case !info.Mode().IsRegular():
		return nil
	}
	if m.link {
		if err := os.Link(filepath.Join(src.Name(), name), dst); err == nil {
			return nil
		}
	}
	m.bytes += min(info.Size(), maxBytes+1)
	if m.bytes > maxBytes {
		return fmt.Errorf("it holds more than %d GiB", maxBytes>>30)
	}
	f, err := src.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := fsutil.Clone(dst, f, info.Mode().Perm()|0o400); err != nil {
		return err
	}
	return os.Chtimes(dst, info.ModTime(), info.ModTime())
}

// Opaque reports whether a directory of an upper layer hides the one below it.
func Opaque(dir *os.File) bool {
	var value [1]byte
	n, err := unix.Fgetxattr(int(dir.Fd()), "user.overlay.opaque", value[:])
	return err == nil && n == 1 && value[0] == 'y'
}

// IsWhiteout reports whether an entry of an upper layer stands for a deletion. No sandbox can make another device.
func IsWhiteout(mode fs.FileMode) bool { return mode&fs.ModeCharDevice != 0 }

// Whiteout hides what lower layers have at path.
func Whiteout(path string) error { return unix.Mknod(path, unix.S_IFCHR, 0) }

// MakeDir makes a directory below top, where a sandbox may have left anything. What is in the way is removed.
func MakeDir(top, rel string) (string, error) {
	for name := range strings.SplitSeq(rel, "/") {
		if name == "." {
			continue
		}
		top = filepath.Join(top, name)
		if info, err := os.Lstat(top); err == nil && info.IsDir() {
			continue
		}
		if err := os.RemoveAll(top); err != nil {
			return "", err
		}
		if err := os.Mkdir(top, 0o755); err != nil {
			return "", err
		}
	}
	return top, nil
}
