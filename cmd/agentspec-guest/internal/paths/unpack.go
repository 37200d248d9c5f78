package paths

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// maxDirectories bounds those of one archive, since each is remembered until its end.
const maxDirectories = 1 << 20

// Unpack lays a tar archive over a directory, which is made if it is missing. It passes over pipes and devices.
// In a whole sandbox, an entry may follow any symlink, as in Docker. In any other tree, it stays within the directory.
func (t *Tree) Unpack(dir string, r io.Reader) error {
	at, err := t.follow(dir)
	if err != nil {
		return err
	}
	if err := t.makeDirs(at); err != nil {
		return err
	}
	u := &unpacker{Tree: t, dir: path.Join(t.top, at)}
	if !t.isWhole() {
		root, err := t.root.OpenRoot(at)
		if err != nil {
			return err
		}
		defer root.Close()
		u.Tree = &Tree{top: u.dir, root: root}
	}
	archive := tar.NewReader(r)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return u.finishDirs()
		}
		if err != nil {
			return fmt.Errorf("the archive is damaged: %w", err)
		}
		if err := u.add(h, archive); err != nil {
			return fmt.Errorf("cannot unpack %s: %w", h.Name, err)
		}
	}
}

// makeDirs makes a directory and its missing parents.
func (t *Tree) makeDirs(at string) error {
	if _, err := t.root.Lstat(at); !errors.Is(err, fs.ErrNotExist) || at == "." {
		return err
	}
	if err := t.makeDirs(path.Dir(at)); err != nil {
		return err
	}
	defer t.grant(path.Dir(at), 0o300)()
	err := t.root.MkdirAll(at, 0o755)
	if errors.Is(err, fs.ErrPermission) && t.isInTop(at) {
		return errTopIsRoots
	}
	return err
}

type unpacker struct {
	*Tree
	dir  string
	dirs []madeDir
}

// A madeDir gets its mode and its time last, since each entry within it would change the one and may need the other.
type madeDir struct {
	at     string
	header fs.FileInfo
}

// place returns where an entry's name lies in the tree.
func (u *unpacker) place(name string) (string, error) {
	if clean := path.Clean(strings.TrimLeft(name, "/")); clean == ".." || strings.HasPrefix(clean, "../") {
		return "", fmt.Errorf("%s leads out of %s", name, u.dir)
	}
	return u.locate(path.Join(u.dir, name))
}

func (u *unpacker) add(h *tar.Header, content io.Reader) error {
	if !slices.Contains([]byte{tar.TypeDir, tar.TypeReg, tar.TypeGNUSparse, tar.TypeSymlink, tar.TypeLink}, h.Typeflag) {
		return nil
	}
	at, err := u.place(h.Name)
	if err != nil {
		return err
	}
	if err := u.makeDirs(path.Dir(at)); err != nil {
		return err
	}
	defer u.grant(path.Dir(at), 0o300)()
	if h.Typeflag == tar.TypeDir {
		return u.addDir(at, h)
	}
	if there, err := u.root.Lstat(at); err == nil && there.IsDir() {
		return errors.New("a directory is in its place")
	}
	// An archive that is cut short must not cost the file that was there.
	partial := path.Join(path.Dir(at), ".agentspec-cp-"+rand.Text())
	defer func() { _ = u.root.Remove(partial) }()
	err = u.create(partial, h, content)
	if errors.Is(err, fs.ErrPermission) && u.isInTop(at) {
		return u.overwrite(at, h, content)
	}
	if err != nil {
		return err
	}
	return u.root.Rename(partial, at)
}

var errTopIsRoots = errors.New("on this target nothing can be added directly in /; use a directory of the image, such as /tmp")

// isInTop reports whether a path lies directly in the sandbox's "/", which an engine may keep for root.
func (t *Tree) isInTop(at string) bool { return t.isWhole() && path.Dir(at) == "." }

// overwrite fills a regular file that is there already, and cannot be replaced.
func (u *unpacker) overwrite(at string, h *tar.Header, content io.Reader) error {
	if there, err := u.root.Lstat(at); err != nil || !there.Mode().IsRegular() || h.Typeflag != tar.TypeReg {
		return errTopIsRoots
	}
	u.grant(at, 0o200) // It gets the entry's mode below.
	return u.write(at, os.O_TRUNC|syscall.O_NONBLOCK, h, content)
}

func (u *unpacker) create(at string, h *tar.Header, content io.Reader) error {
	switch h.Typeflag {
	case tar.TypeSymlink:
		return u.root.Symlink(h.Linkname, at)
	case tar.TypeLink:
		source, err := u.place(h.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(source, at)
	}
	return u.write(at, os.O_CREATE|os.O_EXCL, h, content)
}

// write opens a file with further flags, and gives it an entry's content, mode and time.
func (u *unpacker) write(at string, flags int, h *tar.Header, content io.Reader) error {
	file, err := u.root.OpenFile(at, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err == nil {
		err = file.Chmod(keptMode(h.FileInfo().Mode()))
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return u.root.Chtimes(at, h.ModTime, h.ModTime)
}

func (u *unpacker) addDir(at string, h *tar.Header) error {
	if there, err := u.root.Lstat(at); err == nil && !there.IsDir() {
		if led, err := os.Stat(path.Join(u.top, at)); u.isWhole() && err == nil && led.IsDir() {
			return nil // An image's /lib or /var/run is a symlink, and must stay one.
		}
		if err := u.root.Remove(at); err != nil {
			return err
		}
	}
	if len(u.dirs) == maxDirectories {
		return fmt.Errorf("an archive may have at most %d directories", maxDirectories)
	}
	u.dirs = append(u.dirs, madeDir{at, (&tar.Header{Mode: h.Mode, ModTime: h.ModTime}).FileInfo()})
	return u.makeDirs(at)
}

func (u *unpacker) finishDirs() error {
	for _, d := range slices.Backward(u.dirs) {
		err := u.root.Chtimes(d.at, d.header.ModTime(), d.header.ModTime())
		if err == nil {
			err = u.root.Chmod(d.at, keptMode(d.header.Mode()))
		}
		// A runtime may keep "/" and its mounts for itself.
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}
