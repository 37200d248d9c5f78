package runner

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	removalsDir     = "removed"
	removalVersion  = 1
	maxRemovalBytes = 16 << 20
	// maxRemovedChanges is how many changes a note names for each tree.
	maxRemovedChanges = 100
	removalLife       = 14 * 24 * time.Hour
)

// A Removal says what went with a run that [Run.Remove] has deleted.
type Removal struct {
	Name  string        `json:"name"`
	Exit  int           `json:"exit"`
	Trees []RemovedTree `json:"trees"` // the workspace, and then each copied mount

	Tokens Tokens `json:"tokens,omitzero"`
}

// A RemovedTree is what a removed run had changed in one directory.
type RemovedTree struct {
	Of      string   `json:"of,omitempty"` // as in [Info]
	State   State    `json:"state"`
	Files   int      `json:"files"`
	Changes []Change `json:"changes"` // the first 100
}

type storedRemoval struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Removal
}

// Remove deletes a run that has ended, with its [Run.Parts], and leaves a note for [Runner.FindRemoval].
// Several processes may call it for one run, and each gets the same answer. It keeps a run whose runner was killed.
func (run *Run) Remove(ctx context.Context) (Removal, error) {
	info := run.Info()
	id := run.stored.ID
	removal, err := run.describeRemoval(ctx)
	// Whoever is first writes the note before deleting anything, so a note is right where what was just read may not be.
	if noted, readErr := run.runner.readRemoval(info.Name); readErr == nil && noted.ID == id {
		if run.stored.Load() == nil && run.stored.ID == id {
			_ = run.discardWithParts(ctx) // The other process reports a failure.
		}
		return noted.Removal, nil
	}
	if err != nil {
		return Removal{}, err
	}
	if err := run.runner.writeRemoval(storedRemoval{removalVersion, id, removal}); err != nil {
		return Removal{}, err
	}
	if err := run.discardWithParts(ctx); err != nil && !errors.Is(run.stored.Load(), fs.ErrNotExist) {
		return Removal{}, err
	}
	return removal, nil
}

func (run *Run) describeRemoval(ctx context.Context) (Removal, error) {
	info := run.Info()
	if info.Exit == nil {
		return Removal{}, advice.Errorf("once it has ended, drop it with  agentspec discard "+info.Name,
			"run %s is kept, since its runner has not seen it end", info.Name)
	}
	removal := Removal{Name: info.Name, Exit: *info.Exit, Tokens: info.Tokens}
	for _, each := range append([]*Run{run}, run.Parts()...) {
		tree := RemovedTree{Of: each.Info().Of, State: each.Info().State}
		if tree.State != Unrecorded {
			changes, err := each.Changes(ctx)
			if err != nil {
				return Removal{}, err
			}
			tree.Files = len(changes)
			tree.Changes = changes[:min(len(changes), maxRemovedChanges)]
		}
		removal.Trees = append(removal.Trees, tree)
	}
	return removal, nil
}

func (run *Run) discardWithParts(ctx context.Context) error {
	var errs []error
	for _, part := range run.Parts() {
		errs = append(errs, part.Discard(ctx))
	}
	return errors.Join(append(errs, run.Discard(ctx))...)
}

// FindRemoval returns the note of the last run of that name that [Run.Remove] has deleted, if there is one.
func (r *Runner) FindRemoval(name string) (Removal, bool) {
	stored, err := r.readRemoval(name)
	return stored.Removal, err == nil
}

func (r *Runner) removalFile(name string) string {
	return filepath.Join(r.supervisor.Workspace.Dir, removalsDir, name+".json")
}

func (r *Runner) readRemoval(name string) (storedRemoval, error) {
	if err := dirs.CheckName(name); err != nil {
		return storedRemoval{}, err
	}
	return fsutil.ReadJSON[storedRemoval](r.removalFile(name), removalVersion, maxRemovalBytes)
}

// writeRemoval stores a note, and drops those that are old.
func (r *Runner) writeRemoval(stored storedRemoval) error {
	file := r.removalFile(stored.Name)
	dir := filepath.Dir(file)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(dir) // What is missed now goes with a later note.
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > removalLife {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
	return fsutil.WriteJSON(file, stored, 0o600)
}
