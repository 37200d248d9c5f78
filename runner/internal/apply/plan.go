// Package apply writes changes into the user's work tree: all of them, or none.
//
// [Prepare] compares each change with the work tree and writes nothing.
// [Plan.Write] stages the new files beside the old, saves a journal, and swaps
// them in by renames, which [Recover] can undo after a crash. No symlink is
// followed, and git's index is not touched.
package apply

import (
	"context"
	"io/fs"
	"path"

	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Conflict is a change that the work tree has no clean place for.
type Conflict struct {
	Path   string
	Reason Reason
}

// A Reason says why a change conflicts.
type Reason string

// These reasons are about the user's edits to the file itself. Any other names what is in the way.
const (
	UserAdded     Reason = "a file that the agent did not see is in the way"
	UserDeleted   Reason = "you deleted it and the agent changed it"
	AgentDeleted  Reason = "you changed it and the agent deleted it"
	BothChanged   Reason = "you and the agent both changed it"
	SamePart      Reason = "you and the agent changed the same part of it"
	MadeDirectory Reason = "you made it a directory and the agent changed it"
)

// Options adjust a plan.
type Options struct {
	// ThreeWay plans what git would write for a conflict: text with markers, or the file that the user deleted.
	ThreeWay bool
	Labels   store.Labels
	// Perms are for the files and directories that come back, in the place of the usual ones.
	Perms Perms
	// Known are conflicts that the work tree does not show.
	Known []Conflict
}

// A Plan is what it would take to bring the changes into the work tree. It must be closed.
type Plan struct {
	Conflicts  []Conflict // These changes have no step.
	Unresolved []Conflict // With ThreeWay, these have a step that the user must look at.
	Merged     []string   // These files keep the user's edits as well as the agent's.

	options   Options
	tree      Tree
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
	here   store.Entry // the version that old is
	new    store.Entry
	merged *string // If it is set, it is written in place of the content of new.
}

// Prepare plans the changes for the work tree at dir.
func Prepare(ctx context.Context, dir string, s store.Store, changes []store.Change, o Options) (_ *Plan, err error) {
	p := &Plan{options: o, store: s, deleted: map[string]bool{}, foldsCase: foldsCase(dir)}
	p.sizes, err = s.Sizes(ctx, changes)
	if err != nil {
		return nil, err
	}
	p.tree, err = OpenTree(dir)
	if err != nil {
		return nil, err
	}
	p.blobs, err = s.Reader(ctx)
	if err != nil {
		p.tree.Close()
		return nil, err
	}
	if err := p.addAll(ctx, changes); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close releases what p holds.
func (p *Plan) Close() {
	p.blobs.Close()
	p.tree.Close()
}

func (p *Plan) addAll(ctx context.Context, changes []store.Change) error {
	p.Conflicts = append(p.Conflicts, p.options.Known...)
	if p.foldsCase {
		p.Conflicts = append(p.Conflicts, collisions(changes)...)
	}
	collides := map[string]bool{}
	for _, c := range p.Conflicts {
		collides[c.Path] = true
	}
	// Deletions go first, since one may clear the way for a new file or directory.
	for _, deleting := range []bool{true, false} {
		for _, c := range changes {
			isDeletion := c.New.Mode == store.Absent
			if isDeletion != deleting || collides[c.Path] {
				continue
			}
			conflict, err := p.add(ctx, c)
			if err != nil {
				return err
			}
			if conflict != "" {
				p.Conflicts = append(p.Conflicts, Conflict{c.Path, conflict})
			} else if isDeletion {
				p.deleted[c.Path] = true
			}
		}
	}
	return nil
}

// add plans one change, or returns why it conflicts.
func (p *Plan) add(ctx context.Context, c store.Change) (conflict Reason, err error) {
	if err := treepath.Check(c.Path); err != nil {
		return "", err
	}
	info, obstacle, err := p.tree.lstat(c.Path)
	if p.foldsCase && c.Old.Mode == store.Absent {
		if other := p.otherSpelling(c.Path); p.deleted[other] && path.Dir(other) == path.Dir(c.Path) {
			info = nil // The file is renamed to another case of the same name.
		} else if other != "" {
			return Reason("on this disk, that is the same name as " + other), nil
		}
	}
	switch {
	case err != nil:
		return "", err
	case obstacle != "" && !p.deleted[obstacle] && c.New.Mode != store.Absent:
		return Reason(obstacle + " is not a directory here"), nil
	case info != nil && info.IsDir() && c.New.Mode == store.Absent:
		return "", nil // The file is gone already.
	case info != nil && info.IsDir():
		return p.replaceDirectory(c, info)
	}
	here, err := p.tree.version(c, info)
	if err != nil {
		return "", err
	}
	s := step{path: c.Path, old: info, here: here, new: c.New}
	switch {
	case info != nil && here.Mode == store.Absent:
		return "a special file is in the way", nil
	case here == c.New:
		return "", nil
	case here == c.Old:
		p.steps = append(p.steps, s)
		return "", nil
	}
	return p.combine(ctx, c, s)
}

// replaceDirectory plans a file where the work tree has a directory, which the same changes must empty.
func (p *Plan) replaceDirectory(c store.Change, info fs.FileInfo) (conflict Reason, err error) {
	if c.Old.Mode != store.Absent {
		return MadeDirectory, nil
	}
	other, err := p.tree.remainingFile(c.Path, p.deleted)
	if other != "" || err != nil {
		return Reason("the directory in the way holds " + other + ", which the run does not delete"), err
	}
	p.steps = append(p.steps, step{path: c.Path, old: info, new: c.New})
	return "", nil
}
