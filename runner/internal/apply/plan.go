// Package apply writes a run's changes into the user's work tree: all of them, or none.
//
// [Prepare] compares each change with the work tree and writes nothing.
// [Plan.Write] stages the new files beside the old, saves a journal, and swaps
// them in by renames, which [Recover] can undo after a crash. No symlink is
// followed, and git's index is not touched.
package apply

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// MaxMergeSize bounds a file that is merged in memory. A larger one that both sides changed is a conflict.
const MaxMergeSize = 32 << 20

// A Conflict is a change that the work tree has no clean place for.
type Conflict struct {
	Path, Reason string
}

// A Plan is what it would take to bring the changes into the work tree. It must be closed.
type Plan struct {
	Conflicts []Conflict
	Merged    []string // These files keep the user's edits as well as the agent's.

	root      *os.Root
	store     store.Store
	blobs     *store.Reader
	sizes     map[store.OID]int64
	deleted   map[string]bool
	foldsCase bool
	steps     []step
}

// A step replaces what is at a path.
type step struct {
	path   string
	old    fs.FileInfo // It is nil if nothing is at the path.
	new    store.Entry
	merged *string // If it is set, it is written in place of the content of new.
}

// Prepare plans the changes for the work tree at dir.
func Prepare(ctx context.Context, dir string, s store.Store, changes []store.Change) (_ *Plan, err error) {
	p := &Plan{store: s, deleted: map[string]bool{}, foldsCase: foldsCase(dir)}
	p.sizes, err = s.Sizes(ctx, changes)
	if err != nil {
		return nil, err
	}
	p.root, err = os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	p.blobs, err = s.Reader(ctx)
	if err != nil {
		p.root.Close()
		return nil, err
	}
	for _, c := range changes {
		p.deleted[c.Path] = c.New.Mode == store.Absent
	}
	if p.foldsCase {
		p.Conflicts = collisions(changes)
	}
	// Deletions go first, since one may clear the way for a new file or directory.
	for _, deleting := range []bool{true, false} {
		for _, c := range changes {
			if p.deleted[c.Path] != deleting {
				continue
			}
			reason, err := p.add(ctx, c)
			if err != nil {
				p.Close()
				return nil, err
			}
			if reason != "" {
				p.Conflicts = append(p.Conflicts, Conflict{c.Path, reason})
			}
		}
	}
	return p, nil
}

// Close releases what p holds.
func (p *Plan) Close() {
	p.blobs.Close()
	p.root.Close()
}

// lstat looks at a path without passing through a symlink. If a parent is not a directory, it returns that parent.
func lstat(root *os.Root, name string) (info fs.FileInfo, obstacle string, err error) {
	for end := 0; ; end++ {
		next := strings.IndexByte(name[end:], '/')
		end += next
		if next < 0 {
			end = len(name)
		}
		info, err = root.Lstat(name[:end])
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

// add plans one change, or returns why it conflicts.
func (p *Plan) add(ctx context.Context, c store.Change) (conflict string, err error) {
	if err := store.CheckPath(c.Path); err != nil {
		return "", err
	}
	info, obstacle, err := lstat(p.root, c.Path)
	if p.foldsCase && c.Old.Mode == store.Absent {
		if other := p.otherSpelling(c.Path); p.deleted[other] && path.Dir(other) == path.Dir(c.Path) {
			info = nil // The file is renamed to another case of the same name.
		} else if other != "" {
			return "on this disk, that is the same name as " + other, nil
		}
	}
	switch {
	case err != nil:
		return "", err
	case obstacle != "" && !p.deleted[obstacle] && c.New.Mode != store.Absent:
		return obstacle + " is not a directory here", nil
	case info != nil && info.IsDir() && c.New.Mode == store.Absent:
		return "", nil // The file is gone already.
	case info != nil && info.IsDir():
		return p.replaceDirectory(c, info)
	}
	here, err := p.entry(c, info)
	if err != nil {
		return "", err
	}
	s := step{path: c.Path, old: info, new: c.New}
	switch {
	case info != nil && here.Mode == store.Absent:
		return "a special file is in the way", nil
	case here == c.New:
		return "", nil
	case here == c.Old:
	case c.Old.Mode == store.Absent:
		return "a file that the agent did not see is in the way", nil
	case info == nil:
		return "you deleted it and the agent changed it", nil
	case c.New.Mode == store.Absent:
		return "you changed it and the agent deleted it", nil
	case !here.Mode.IsFile() || !c.Old.Mode.IsFile() || !c.New.Mode.IsFile():
		return "you and the agent both changed it", nil
	default:
		if ok, err := p.merge(ctx, c, here, &s); err != nil || !ok {
			return "you and the agent changed the same part of it", err
		}
	}
	p.steps = append(p.steps, s)
	return "", nil
}

// entry returns the version of a file that the work tree has.
func (p *Plan) entry(c store.Change, info fs.FileInfo) (e store.Entry, err error) {
	if info == nil || store.ModeOf(info.Mode()) == store.Absent {
		return e, nil
	}
	like := max(c.Old.OID, c.New.OID) // At least one is set, and it shows the store's object format.
	e.Mode = store.ModeOf(info.Mode())
	if e.Mode == store.Symlink {
		target, err := p.root.Readlink(c.Path)
		if err != nil {
			return e, err
		}
		e.OID, err = store.Hash(strings.NewReader(target), int64(len(target)), like)
		return e, err
	}
	err = p.read(c.Path, func(r io.Reader) (err error) {
		e.OID, err = store.Hash(r, info.Size(), like)
		return err
	})
	return e, err
}

func (p *Plan) read(name string, use func(io.Reader) error) error {
	f, err := p.root.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

// merge combines the user's and the agent's changes to one file, mode and content each by itself.
func (p *Plan) merge(ctx context.Context, c store.Change, here store.Entry, s *step) (ok bool, err error) {
	if c.New.Mode == c.Old.Mode {
		s.new.Mode = here.Mode
	}
	if here.OID == c.Old.OID || here.OID == c.New.OID {
		return true, nil
	}
	if max(s.old.Size(), p.sizes[c.Old.OID], p.sizes[c.New.OID]) > MaxMergeSize {
		return false, nil
	}
	s.merged = new(string)
	p.Merged = append(p.Merged, c.Path)
	err = p.read(c.Path, func(r io.Reader) (err error) {
		if c.New.OID == c.Old.OID {
			data, err := io.ReadAll(r)
			*s.merged = string(data)
			ok = true
			return err
		}
		merged, err := p.store.Merge(ctx, p.blobs, r, c.Old.OID, c.New.OID, store.Labels{})
		*s.merged = merged.Text
		ok = merged.Outcome == store.Clean
		return err
	})
	return ok, err
}

// replaceDirectory plans a file where the work tree has a directory, which the same changes must empty.
func (p *Plan) replaceDirectory(c store.Change, info fs.FileInfo) (conflict string, err error) {
	if c.Old.Mode != store.Absent {
		return "you made it a directory and the agent changed it", nil
	}
	other, err := remainingFile(p.root, c.Path, p.deleted)
	if other != "" || err != nil {
		return "the directory in the way holds " + other + ", which the run does not delete", err
	}
	p.steps = append(p.steps, step{path: c.Path, old: info, new: c.New})
	return "", nil
}

// remainingFile returns a file below dir that is not among the deleted, or "".
func remainingFile(root *os.Root, dir string, deleted map[string]bool) (string, error) {
	f, err := root.Open(dir)
	if err != nil {
		return "", err
	}
	entries, err := f.ReadDir(-1)
	f.Close()
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		if e.IsDir() {
			name, err = remainingFile(root, name, deleted)
			if name != "" || err != nil {
				return name, err
			}
		} else if !deleted[name] {
			return name, nil
		}
	}
	return "", err
}
