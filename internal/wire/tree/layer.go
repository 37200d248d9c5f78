package tree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A layer is an archive as in an OCI image. One from the guest ends with an entry of this type, so that a cut shows.
const (
	LayerEnd = tar.TypeXGlobalHeader

	whiteoutPrefix = ".wh."
)

// Whiteout returns the entry of a layer that deletes name.
func Whiteout(name string) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: path.Join(path.Dir(name), whiteoutPrefix+path.Base(name))}
}

// A Mark is what some trees held at one time.
type Mark struct {
	roots  []string
	stamps map[string]fsutil.Stamp
}

func walk(roots, skip []string, visit func(string, fs.FileInfo) error) error {
	for _, root := range roots {
		if err := filepath.Walk(root, func(p string, info fs.FileInfo, err error) error {
			switch skipped := slices.Contains(skip, p); {
			case info != nil && info.IsDir() && skipped:
				return filepath.SkipDir
			case err != nil || skipped:
				return nil
			}
			return visit(p, info)
		}); err != nil {
			return err
		}
	}
	return nil
}

// MarkTrees notes all that is below roots, except within skip.
func MarkTrees(roots, skip []string) *Mark {
	m := &Mark{roots, map[string]fsutil.Stamp{}}
	_ = walk(roots, skip, func(p string, info fs.FileInfo) error {
		m.stamps[p] = fsutil.StampOf(info)
		return nil
	})
	time.Sleep(Settling)
	return m
}

// WriteLayer writes what has changed since the mark, except within skip.
func (m *Mark) WriteLayer(w io.Writer, skip []string) error {
	a := Archive{Writer: tar.NewWriter(w)}
	linked := map[[2]uint64]string{}
	kinds := map[string]fs.FileMode{}
	err := walk(m.roots, skip, func(p string, info fs.FileInfo) error {
		kinds[p] = info.Mode().Type()
		if p == "/" || m.stamps[p] == fsutil.StampOf(info) {
			return nil
		}
		if info.Mode().IsRegular() && info.Mode()&0o400 == 0 {
			_ = os.Chmod(p, info.Mode()|0o400)
		}
		return a.add(p, p[1:], info, linked)
	})
	for p := range m.stamps {
		if _, there := kinds[p]; err == nil && !there && kinds[path.Dir(p)].IsDir() && !slices.Contains(skip, p) {
			err = a.WriteHeader(Whiteout(p[1:]))
		}
	}
	if err != nil {
		return err
	}
	if err := a.WriteHeader(&tar.Header{Typeflag: LayerEnd, PAXRecords: map[string]string{"comment": "end"}}); err != nil {
		return err
	}
	return a.Close()
}

// ApplyLayer lays a layer over dir, except within skip. Nor does it remove a directory above one of those paths,
// which may be a mount of the user's files. It is for the guest, and does not guard against a hostile layer.
func ApplyLayer(r io.Reader, dir string, skip []string) error {
	skipped := map[string]bool{}
	holdsSkipped := map[string]bool{}
	for _, p := range skip {
		skipped[path.Clean(p)] = true
		for above := path.Dir(path.Clean(p)); !holdsSkipped[above]; above = path.Dir(above) {
			holdsSkipped[above] = true
		}
	}
	archive := tar.NewReader(r)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		p := filepath.Join(dir, h.Name)
		// A whiteout has no permissions, unlike a real file with such a name.
		name, hasPrefix := strings.CutPrefix(filepath.Base(p), whiteoutPrefix)
		isWhiteout := hasPrefix && h.Mode == 0 && h.Typeflag == tar.TypeReg
		if isWhiteout {
			p = filepath.Join(filepath.Dir(p), name)
		}
		if h.Typeflag == LayerEnd || withinAny(p, skipped) || holdsSkipped[p] && h.Typeflag != tar.TypeDir {
			continue
		}
		if isWhiteout {
			_ = fsutil.RemoveAll(p) // The file, or a parent of it, may be absent.
		} else if err := place(archive, h, dir, p); err != nil {
			return err
		}
	}
}

// withinAny reports whether p or a parent of it is among some clean paths. After a sync there may be thousands of those.
func withinAny(p string, paths map[string]bool) bool {
	for !paths[p] {
		parent := path.Dir(p)
		if parent == p {
			return false
		}
		p = parent
	}
	return true
}

func place(content io.Reader, h *tar.Header, dir, p string) error {
	if old, err := os.Lstat(p); err == nil && (!old.IsDir() || h.Typeflag != tar.TypeDir) {
		_ = fsutil.RemoveAll(p)
	} else if err != nil {
		_ = os.MkdirAll(filepath.Dir(p), 0o755)
	}
	switch perm := fs.FileMode(h.Mode) & fs.ModePerm; h.Typeflag {
	case tar.TypeDir:
		return os.MkdirAll(p, perm|0o700)
	case tar.TypeSymlink:
		return os.Symlink(h.Linkname, p)
	case tar.TypeLink:
		err := os.Link(filepath.Join(dir, h.Linkname), p)
		if info, statErr := os.Stat(filepath.Join(dir, h.Linkname)); err != nil && statErr == nil {
			err = fsutil.CopyFile(p, filepath.Join(dir, h.Linkname), info.Mode().Perm())
		}
		return err
	default:
		if err := fsutil.Create(p, content, perm); err != nil {
			return err
		}
		return os.Chtimes(p, h.ModTime, h.ModTime)
	}
}
