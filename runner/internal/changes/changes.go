package changes

import (
	"context"
	"io"
	"path"
	"slices"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// maxPatchFile is the size past which a file is named in a diff but not shown. It is applied all the same.
const maxPatchFile = 64 << 20

// A Change is what a run did to one file. The type of that name in package changes describes the fields.
type Change struct {
	store.Change
	Added, Removed              int
	Binary, TooLarge, Disguised bool
	Mark                        string
}

// NoteShown notes that the user has seen the changes of a run that has ended.
func NoteShown(ctx context.Context, run *state.Run) error {
	if !run.ChangedSinceShown {
		return nil
	}
	return run.Edit(ctx, func() error {
		run.ChangedSinceShown = false
		return nil
	})
}

// List returns all that the run changed, applied or not, in git's order.
func List(ctx context.Context, run *state.Run) ([]Change, error) {
	defer debug.Stage(ctx, "list the changes")()
	if err := recordIfDue(ctx, run); err != nil {
		return nil, err
	}
	return recorded(run).List(ctx)
}

// recordIfDue brings up to date the result of a run that is going on, or whose changes could not be recorded.
func recordIfDue(ctx context.Context, run *state.Run) error {
	if !run.State.Live() && run.State != state.Unrecorded {
		return nil
	}
	release, err := holdLatest(ctx, run)
	if err == nil {
		release()
	}
	return err
}

// list reads both commits from s.
func (c *Comparison) list(ctx context.Context, s store.Store) ([]Change, error) {
	raw, err := s.Changes(ctx, c.from, c.to)
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	changes, err := withMarksIn(ctx, s, &c.run, c.to, raw)
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(change Change) bool { return !Selection{Only: c.paths}.Selects(change.Path) })
	sizes, err := s.Sizes(ctx, raw)
	if err != nil {
		return nil, err
	}
	for i, c := range changes {
		changes[i].TooLarge = max(sizes[c.Old.OID], sizes[c.New.OID]) > maxPatchFile
	}
	counts, err := s.Counts(ctx, c.from, c.to, tooLarge(changes))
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
			binary = append(binary, c.Change)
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

// Patch writes the changes that [List] returned as a patch for git apply.
// Without binary, a binary file is only named, and a disguised one is shown as text.
func Patch(ctx context.Context, run *state.Run, w io.Writer, changes []Change, binary bool) error {
	return recorded(run).Patch(ctx, w, changes, binary)
}

// patch reads both commits from s.
func (c *Comparison) patch(ctx context.Context, s store.Store, w io.Writer, changes []Change, binary bool) error {
	// git leaves the prefix out of a rename's headers.
	o := store.PatchOptions{
		Binary:  binary,
		Prefix:  string(c.run.Prefix),
		Renames: c.run.Prefix == "" && canShowRenames(changes),
		Only:    c.paths,
		Without: tooLarge(changes),
	}
	var disguised []string
	for _, c := range changes {
		if c.Disguised && !binary {
			disguised = append(disguised, c.Path)
		}
	}
	o.Without = append(o.Without, disguised...)
	if err := s.Patch(ctx, w, c.from, c.to, o); err != nil {
		return err
	}
	for paths := range slices.Chunk(disguised, 100) {
		asText := store.PatchOptions{Prefix: o.Prefix, AsText: paths}
		if err := s.Patch(ctx, w, c.from, c.to, asText); err != nil {
			return err
		}
	}
	return nil
}

// canShowRenames is false if a file and a directory trade places, since git
// apply then trips over renames, or if a rename would hide a marked file's content.
func canShowRenames(changes []Change) bool {
	changed := map[string]bool{}
	for _, c := range changes {
		changed[c.Path] = true
	}
	for _, c := range changes {
		if c.Mark != "" && c.Old.Mode == store.Absent {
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
