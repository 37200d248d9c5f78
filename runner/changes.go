package runner

import (
	"context"
	"io"
	"path"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// maxPatchFile is the size past which a file is named in a diff but not shown. It is applied all the same.
const maxPatchFile = 64 << 20

// A Kind says what happened to a path.
type Kind string

// The kinds of change. A rename is a deletion and an addition.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

// A Change is what a run did to one file.
type Change struct {
	Path     string `json:"path"` // relative to the workspace; its bytes need not be UTF-8
	Kind     Kind   `json:"kind"`
	OldMode  string `json:"oldMode,omitempty"` // as git writes it: 100644, 100755 or 120000
	NewMode  string `json:"newMode,omitempty"`
	Added    int    `json:"added"` // lines
	Removed  int    `json:"removed"`
	Binary   bool   `json:"binary,omitempty"`
	TooLarge bool   `json:"tooLarge,omitempty"` // to be part of the patch
	Mark     string `json:"mark,omitempty"`     // why applying it needs the user's say-so
}

func newChange(c store.Change, mark string) Change {
	change := Change{Path: c.Path, Kind: Modified, OldMode: string(c.Old.Mode), NewMode: string(c.New.Mode), Mark: mark}
	if c.Old.Mode == store.Absent {
		change.Kind = Added
	} else if c.New.Mode == store.Absent {
		change.Kind = Deleted
	}
	return change
}

// ensureRecorded tries again to record a run whose changes could not be. The caller holds its lock.
func (run *Run) ensureRecorded(ctx context.Context) (err error) {
	if run.record.State == Unrecorded {
		_, err = run.collect(ctx)
	}
	return err
}

// Changes lists all that the run changed, applied or not, in git's order.
func (run *Run) Changes(ctx context.Context) ([]Change, error) {
	if run.record.Result == "" {
		l, err := run.acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer l.Close()
		if err := run.ensureRecorded(ctx); err != nil {
			return nil, err
		}
	}
	rec, s := run.record, run.store()
	raw, err := s.Changes(ctx, rec.Baseline, rec.Result)
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	marks, err := rec.Watched.Marks(ctx, s, rec.Result, raw)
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
	for i, c := range changes {
		n := counts[c.Path]
		changes[i].Added, changes[i].Removed, changes[i].Binary = n.Added, n.Removed, n.Binary || c.TooLarge
	}
	return changes, err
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
// Without binary, a binary file is only named. The bytes are the agent's: escape them for a terminal.
func (run *Run) Patch(ctx context.Context, w io.Writer, changes []Change, binary bool) error {
	if len(changes) == 0 {
		return nil
	}
	return run.store().Patch(ctx, w, run.record.Baseline, run.record.Result,
		store.PatchOptions{Binary: binary, Renames: canShowRenames(changes), Without: tooLarge(changes)})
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
