package apply

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Tree is the user's work tree. It follows no symlink, and must be closed.
type Tree struct{ root *os.Root }

// OpenTree opens the work tree at dir.
func OpenTree(dir string) (Tree, error) {
	root, err := os.OpenRoot(dir)
	return Tree{root}, err
}

// Close releases the tree.
func (t Tree) Close() { t.root.Close() }

// Version returns what the tree has at the path of a change. A directory or a special file counts as no file.
func (t Tree) Version(c store.Change) (store.Entry, error) {
	info, _, err := t.lstat(c.Path)
	if err != nil {
		return store.Entry{}, err
	}
	return t.version(c, info)
}

func (t Tree) version(c store.Change, info fs.FileInfo) (e store.Entry, err error) {
	if info == nil || store.ModeOf(info.Mode()) == store.Absent {
		return e, nil
	}
	like := max(c.Old.OID, c.New.OID) // At least one is set, and it shows the store's object format.
	e.Mode = store.ModeOf(info.Mode())
	err = t.read(c.Path, info, func(r io.Reader) (err error) {
		e.OID, err = store.Hash(r, info.Size(), like)
		return err
	})
	return e, err
}

// read passes the content of a file, or the target of a symlink, to use.
func (t Tree) read(name string, info fs.FileInfo, use func(io.Reader) error) error {
	if store.ModeOf(info.Mode()) == store.Symlink {
		target, err := t.root.Readlink(name)
		if err != nil {
			return err
		}
		return use(strings.NewReader(target))
	}
	f, err := t.root.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

// Text returns the content of a regular file of at most [MaxMergeSize] bytes.
func (t Tree) Text(name string) (string, error) {
	f, err := t.root.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := fsutil.ReadAll(f, MaxMergeSize)
	return string(data), err
}

// lstat looks at a path without passing through a symlink. If a parent is not a directory, it returns that parent.
func (t Tree) lstat(name string) (info fs.FileInfo, obstacle string, err error) {
	for end := 0; ; end++ {
		next := strings.IndexByte(name[end:], '/')
		end += next
		if next < 0 {
			end = len(name)
		}
		info, err = t.root.Lstat(name[:end])
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, "", nil
		case err != nil || next < 0:
			return info, "", err
		case !info.IsDir():
			return nil, name[:end], nil
		}
	}
}

func (t Tree) has(name string) bool {
	_, err := t.root.Lstat(name)
	return err == nil
}

// existingParent returns the nearest directory above name that the tree has.
func (t Tree) existingParent(name string) string {
	for name = path.Dir(name); name != "."; name = path.Dir(name) {
		if info, _, _ := t.lstat(name); info != nil && info.IsDir() {
			break
		}
	}
	return name
}

// remainingFile returns a file below dir that is not among the deleted, or "".
func (t Tree) remainingFile(dir string, deleted map[string]bool) (string, error) {
	f, err := t.root.Open(dir)
	if err != nil {
		return "", err
	}
	entries, err := f.ReadDir(-1)
	f.Close()
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		if e.IsDir() {
			name, err = t.remainingFile(name, deleted)
			if name != "" || err != nil {
				return name, err
			}
		} else if !deleted[name] {
			return name, nil
		}
	}
	return "", err
}

// removeEmpty removes dir and its parents below stop, for as long as they are empty directories.
func (t Tree) removeEmpty(dir, stop string) {
	for ; dir != stop && dir != "."; dir = path.Dir(dir) {
		info, _, _ := t.lstat(dir)
		if info != nil && (!info.IsDir() || t.root.Remove(dir) != nil) {
			return
		}
	}
}
