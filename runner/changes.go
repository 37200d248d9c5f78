package runner

import (
	"context"
	"io"
	"path"
	"slices"

	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// maxPatchFile is the size past which a file is named in a diff but not shown. It is applied all the same.
const maxPatchFile = 64 << 20

// A ChangeKind says what happened to a path.
type ChangeKind string

// The kinds of change. A rename is a deletion and an addition.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// A Change is what a run did to one file.
type Change struct {
	Path      string     `json:"path"`                // relative to the workspace; its bytes need not be UTF-8
	Kind      ChangeKind `json:"kind"`                // what happened to it
	OldMode   string     `json:"oldMode,omitempty"`   // as git writes it: 100644, 100755 or 120000
	NewMode   string     `json:"newMode,omitempty"`   // likewise; each is empty where there is no file
	Added     int        `json:"added"`               // lines
	Removed   int        `json:"removed"`             // lines
	Binary    bool       `json:"binary,omitempty"`    // so its lines are not counted
	TooLarge  bool       `json:"tooLarge,omitempty"`  // to be part of the patch
	Disguised bool       `json:"disguised,omitempty"` // text that is binary to git, for a NUL or for its size
	Mark      string     `json:"mark,omitempty"`      // why applying it needs the user's say-so

	raw store.Change
}

func newChange(c store.Change, mark string) Change {
	change := Change{Path: c.Path, Kind: Modified, OldMode: string(c.Old.Mode), NewMode: string(c.New.Mode), Mark: mark, raw: c}
	if c.Old.Mode == store.Absent {
		change.Kind = Added
	} else if c.New.Mode == store.Absent {
		change.Kind = Deleted
	}
	return change
}

// MarkShown notes that the user has seen the changes of a run that has ended, so that [ApplyResult] no longer calls them outgrown.
func (run *Run) MarkShown(ctx context.Context) error {
	if !run.record.Outgrown {
		return nil
	}
	return run.edit(ctx, func() error { run.record.Outgrown = false; return nil })
}

// Changes lists all that the run changed, applied or not, in git's order. Of a run that is going on, that is as of now.
func (run *Run) Changes(ctx context.Context) ([]Change, error) {
	if run.live() || run.record.State == Unrecorded {
		release, err := run.hold(ctx, true)
		if err != nil {
			return nil, err
		}
		release()
	}
	rec, s := run.record, run.store()
	raw, err := s.Changes(ctx, rec.Baseline, rec.Result)
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	marks, err := run.marks(ctx, rec.Result, raw)
	if err != nil {
		return nil, err
	}
	sizes, err := s.Sizes(ctx, raw)
	if err != nil {
		return nil, err
	}
	changes := make([]Change, len(raw))
	for i, c := range raw {
		changes[i] = newChange(c, marks[c.Path])
		changes[i].TooLarge = max(sizes[c.Old.OID], sizes[c.New.OID]) > maxPatchFile
	}
	counts, err := s.Counts(ctx, rec.Baseline, rec.Result, tooLarge(changes))
	if err != nil {
		return nil, err
	}
	var binary []store.Change
	for i := range changes {
		c := &changes[i]
		count := counts[c.Path]
		c.Added = count.Added
		c.Removed = count.Removed
		c.Binary = count.Binary || c.TooLarge
		if count.Binary {
			binary = append(binary, c.raw)
		}
	}
	disguised, err := risk.Disguised(ctx, s, binary)
	if err != nil {
		return nil, err
	}
	for i := range changes {
		changes[i].Disguised = disguised[changes[i].Path]
	}
	return changes, nil
}

func tooLarge(changes []Change) (paths []string) {
	for _, c := range changes {
		if c.TooLarge {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// Patch writes the changes that [Run.Changes] returned as a patch for git apply.
// Without binary, a binary file is only named, and a disguised one is shown as text.
// The bytes are the agent's: escape them for a terminal.
func (run *Run) Patch(ctx context.Context, w io.Writer, changes []Change, binary bool) error {
	if len(changes) == 0 {
		return nil
	}
	rec := run.record
	// git leaves the prefix out of a rename's headers.
	o := store.PatchOptions{Binary: binary, Prefix: string(rec.Prefix), Renames: rec.Prefix == "" && canShowRenames(changes), Without: tooLarge(changes)}
	var disguised []string
	for _, c := range changes {
		if c.Disguised && !binary {
			disguised = append(disguised, c.Path)
		}
	}
	o.Without = append(o.Without, disguised...)
	err := run.store().Patch(ctx, w, rec.Baseline, rec.Result, o)
	for paths := range slices.Chunk(disguised, 100) {
		if err == nil {
			err = run.store().Patch(ctx, w, rec.Baseline, rec.Result, store.PatchOptions{Prefix: o.Prefix, AsText: paths})
		}
	}
	return err
}

// canShowRenames is false if a file and a directory trade places, since git
// apply then trips over renames, or if a rename would hide a marked file's content.
func canShowRenames(changes []Change) bool {
	changed := map[string]bool{}
	for _, c := range changes {
		changed[c.Path] = true
	}
	for _, c := range changes {
		if c.Mark != "" && c.Kind == Added {
			return false
		}
		for dir := path.Dir(c.Path); dir != "."; dir = path.Dir(dir) {
			if changed[dir] {
				return false
			}
		}
	}
	return true
}
