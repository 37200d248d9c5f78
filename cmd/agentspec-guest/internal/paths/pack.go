package paths

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/agentspec/agentspec/internal/wire/tree"
)

// Pack writes a tar archive of a file, a symlink or a directory, whose top entry is called top.
// It leaves out sockets, pipes and devices, and what vanishes meanwhile.
func (t *Tree) Pack(name, top string, w io.Writer) error {
	at, err := t.locate(name)
	if err != nil {
		return err
	}
	p := packer{Tree: t, archive: tar.NewWriter(w)}
	if err := p.add(at, top); err != nil {
		return err
	}
	return p.archive.Close()
}

type packer struct {
	*Tree
	archive *tar.Writer
}

// add writes what is at a path of the tree under a name of the archive.
func (p packer) add(at, name string) error {
	info, err := p.root.Lstat(at)
	if err != nil {
		return err
	}
	h := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	if info.Mode()&fs.ModeSticky != 0 {
		h.Mode |= syscall.S_ISVTX
	}
	switch {
	case info.IsDir():
		return p.addDir(at, h)
	case info.Mode().IsRegular():
		return p.addFile(at, h)
	case info.Mode()&fs.ModeSymlink != 0:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = p.root.Readlink(at)
		if err != nil {
			return err
		}
		return p.archive.WriteHeader(h)
	}
	return nil
}

// open does not wait, since a pipe may have taken the file's place.
func (p packer) open(at string) (*os.File, error) {
	return p.root.OpenFile(at, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (p packer) addDir(at string, h *tar.Header) error {
	defer p.grant(at, 0o500)()
	dir, err := p.open(at)
	if err != nil {
		return err
	}
	children, err := dir.Readdirnames(-1)
	dir.Close()
	if err != nil {
		return err
	}
	name := h.Name
	h.Typeflag = tar.TypeDir
	h.Name = path.Clean(name) + "/"
	if err := p.archive.WriteHeader(h); err != nil {
		return err
	}
	slices.Sort(children)
	for _, child := range children {
		if p.isWhole() && isSystem(path.Join("/", at, child)) {
			continue
		}
		// The name is not cleaned, since Docker's client expects "./file" below a top of ".".
		if err := p.add(path.Join(at, child), name+"/"+child); err != nil && !IsMissing(err) {
			return err
		}
	}
	return nil
}

func (p packer) addFile(at string, h *tar.Header) error {
	file, err := p.open(at)
	if errors.Is(err, fs.ErrPermission) {
		defer p.grant(at, 0o400)()
		file, err = p.open(at)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	h.Typeflag = tar.TypeReg
	h.Size = info.Size()
	if err := p.archive.WriteHeader(h); err != nil {
		return err
	}
	_, err = io.CopyN(p.archive, file, h.Size)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", path.Join(p.top, at), tree.ErrShrank)
	}
	return err
}
