package runner

import (
	"context"
	"io"

	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/store"
)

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

func changesOf(all []changes.Change) []Change {
	if all == nil {
		return nil
	}
	public := make([]Change, len(all))
	for i, c := range all {
		kind := Modified
		if c.Old.Mode == store.Absent {
			kind = Added
		} else if c.New.Mode == store.Absent {
			kind = Deleted
		}
		public[i] = Change{
			Path: c.Path, Kind: kind, OldMode: string(c.Old.Mode), NewMode: string(c.New.Mode),
			Added: c.Added, Removed: c.Removed, Binary: c.Binary, TooLarge: c.TooLarge, Disguised: c.Disguised,
			Mark: c.Mark, raw: c.Change,
		}
	}
	return public
}

// Changes lists all that the run changed, applied or not, in git's order. Of a run that is going on, that is as of now.
func (run *Run) Changes(ctx context.Context) ([]Change, error) {
	all, err := changes.List(run.logged(ctx), run.stored)
	return changesOf(all), err
}

// MarkShown notes that the user has seen the changes of a run that has ended, so that [ApplyResult] no longer calls them outgrown.
func (run *Run) MarkShown(ctx context.Context) error {
	return changes.NoteShown(run.logged(ctx), run.stored)
}

// Patch writes the changes that [Run.Changes] returned as a patch for git apply.
// Without binary, a binary file is only named, and a disguised one is shown as text.
// The bytes are the agent's: escape them for a terminal.
func (run *Run) Patch(ctx context.Context, w io.Writer, list []Change, binary bool) error {
	return changes.Patch(run.logged(ctx), run.stored, w, shownChanges(list), binary)
}

func shownChanges(list []Change) []changes.Change {
	shown := make([]changes.Change, len(list))
	for i, c := range list {
		// The caller may have stored a Change and read it again, so only its exported fields count.
		raw := store.Change{Path: c.Path, Old: store.Entry{Mode: store.Mode(c.OldMode)}}
		shown[i] = changes.Change{Change: raw, TooLarge: c.TooLarge, Disguised: c.Disguised, Mark: c.Mark}
	}
	return shown
}

// LeftOut words what the sandbox left that is not among the run's changes.
func (run *Run) LeftOut() []string { return changes.LeftOut(run.stored) }
