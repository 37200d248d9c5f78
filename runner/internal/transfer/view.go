package transfer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A view is a directory as an overlay would show it: its layers, from the top down. Nothing follows a symlink in it.
type view []*os.Root

func openView(layers []string) (v view, err error) {
	for _, dir := range layers {
		root, err := os.OpenRoot(dir)
		if err != nil {
			v.close()
			return nil, err
		}
		v = append(v, root)
	}
	return v, nil
}

func (v view) close() {
	for _, layer := range v {
		layer.Close()
	}
}

var errAbsent = errors.New("there is no such file")

// stat returns what the view shows under a name, and the layers from the one that has it.
func (v view) stat(name string) (fs.FileInfo, view, error) {
	for i, layer := range v {
		info, err := layer.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, nil, err
		case volume.IsWhiteout(info.Mode()):
			return nil, nil, errAbsent
		default:
			return info, v[i:], nil
		}
	}
	return nil, nil, errAbsent
}

// enter returns the view of a directory within v, which the caller closes.
func (v view) enter(name string) (sub view, err error) {
	info, layers, err := v.stat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is a symlink or a file, and not a directory", text.Name(name))
	}
	for _, layer := range layers {
		info, err := layer.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil || !info.IsDir() {
			break
		}
		dir, err := layer.OpenRoot(name)
		if err != nil {
			sub.close()
			return nil, err
		}
		sub = append(sub, dir)
		if isOpaque(dir) {
			break
		}
	}
	return sub, nil
}

func isOpaque(dir *os.Root) bool {
	f, err := dir.Open(".")
	if err != nil {
		return false
	}
	defer f.Close()
	return volume.Opaque(f)
}

// within calls use with the directory that holds rel, and the last part of rel.
func (v view) within(rel string, use func(dir view, name string) error) error {
	first, rest, deeper := strings.Cut(rel, "/")
	if !deeper {
		return use(v, rel)
	}
	sub, err := v.enter(first)
	if err != nil {
		return err
	}
	defer sub.close()
	return sub.within(rest, use)
}

func (v view) isDir(rel string) bool {
	err := v.within(rel, func(dir view, name string) error {
		sub, err := dir.enter(name)
		sub.close()
		return err
	})
	return err == nil
}

// names returns the sorted names in all layers, or some more than can be copied.
func (v view) names() (names []string, err error) {
	for _, layer := range v {
		f, err := layer.Open(".")
		if err != nil {
			return nil, err
		}
		more, err := f.Readdirnames(maxEntries + 1)
		f.Close()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		names = append(names, more...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// A packer makes an archive of a part of a view.
type packer struct {
	tally
	archive *tar.Writer // nil if it only counts
}

// pack writes the archive of rel to w, unless that is nil.
func (p *packer) pack(v view, rel string, w io.Writer) error {
	if w != nil {
		p.archive = tar.NewWriter(w)
	}
	err := v.within(rel, func(dir view, name string) error { return p.add(dir, name, ".") })
	if err != nil || w == nil {
		return err
	}
	return p.archive.Close()
}

func (p *packer) add(dir view, name, as string) error {
	info, layers, err := dir.stat(name)
	if errors.Is(err, errAbsent) && as != "." {
		return nil
	}
	if err != nil {
		return err
	}
	h := &tar.Header{Name: as, Mode: int64(info.Mode().Perm()), Typeflag: tar.TypeFifo, Format: tar.FormatGNU}
	switch {
	case treepath.IsGitDir(name):
	case info.IsDir():
		h.Typeflag = tar.TypeDir
	case info.Mode().IsRegular():
		h.Typeflag = tar.TypeReg
		h.Size = info.Size()
	}
	if err := p.count(h); err != nil {
		return err
	}
	if p.archive != nil {
		if err := p.archive.WriteHeader(h); err != nil {
			return err
		}
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return p.addDir(dir, name, as)
	case tar.TypeReg:
		return p.addContent(layers[0], name, h.Size)
	}
	return nil
}

func (p *packer) addDir(parent view, name, as string) error {
	dir, err := parent.enter(name)
	if err != nil {
		return err
	}
	defer dir.close()
	names, err := dir.names()
	if err != nil {
		return err
	}
	for _, child := range names {
		if err := p.add(dir, child, path.Join(as, child)); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addContent(dir *os.Root, name string, size int64) error {
	f, err := dir.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if p.archive != nil {
		_, err = io.CopyN(p.archive, f, size)
	}
	return err
}

// unpackInto writes an archive of the user's at rel in the volume of a run that has ended.
func unpackInto(dir volume.Dir, rel string, r io.Reader) error {
	if inGitDir(rel) {
		return errors.New("nothing is copied to a .git")
	}
	top, err := openView(dir.Layers())
	if err != nil {
		return err
	}
	defer top.close()
	archive := tar.NewReader(r)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && (h.Typeflag == tar.TypeDir || h.Typeflag == tar.TypeReg) {
			err = top.put(path.Join(rel, h.Name), h, archive)
		}
		if err != nil {
			return err
		}
	}
}

// put writes an entry to the top layer, and makes the directories on its way.
func (v view) put(rel string, h *tar.Header, content io.Reader) error {
	name, rest, deeper := strings.Cut(rel, "/")
	if !deeper && h.Typeflag == tar.TypeReg {
		return v.putFile(name, fs.FileMode(h.Mode)&fs.ModePerm, content)
	}
	if err := v.makeDir(name); err != nil || !deeper {
		return err
	}
	sub, err := v.enter(name)
	if err != nil {
		return err
	}
	defer sub.close()
	return sub.put(rest, h, content)
}

func (v view) putFile(name string, perm fs.FileMode, content io.Reader) error {
	if info, _, err := v.stat(name); err == nil && info.IsDir() {
		return advice.Errorf("choose another name", "%s is a directory there", text.Name(name))
	}
	const partial = ".agentspec-cp"
	_ = v[0].Remove(partial)
	f, err := v[0].OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm|0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, v[0].Remove(partial))
	}
	return v[0].Rename(partial, name)
}

// makeDir gives the top layer a directory, unless the view shows something else under that name.
func (v view) makeDir(name string) error {
	info, layers, err := v.stat(name)
	switch {
	case errors.Is(err, errAbsent):
	case err != nil:
		return err
	case !info.IsDir():
		return advice.Errorf("choose another path", "%s is a symlink or a file there, and not a directory", text.Name(name))
	case len(layers) == len(v):
		return nil
	}
	wasDeleted := v[0].Remove(name) == nil // Only a whiteout can be there.
	if err := v[0].Mkdir(name, 0o755); err != nil || !wasDeleted {
		return err
	}
	dir, err := v[0].Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Fsetxattr(int(dir.Fd()), "user.overlay.opaque", []byte("y"), 0)
}
