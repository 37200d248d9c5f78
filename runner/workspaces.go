package runner

import (
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/supervise"
)

// A Location says where a workspace is.
type Location struct {
	Path string // the real path at which it was last seen
	ID   string // stays the same when it is moved

	// Gone says that the workspace is no longer at Path. Its runs can be shown, stopped and discarded.
	// They can be applied and resumed once it has been opened at its new path, or after [Runner.Adopt].
	Gone bool
}

// Location returns where r's workspace is.
func (r *Runner) Location() Location {
	w := r.workspace()
	return Location{Path: w.Path, ID: w.ID(), Gone: w.Gone()}
}

// OpenAll returns a runner for each workspace that has runs, by path.
func OpenAll(o Options) ([]*Runner, error) {
	d, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	var all []*Runner
	for _, w := range state.All(d, o.Notify) {
		all = append(all, &Runner{supervisor: supervise.New(w), logger: o.Logger})
	}
	return all, nil
}

// Adopt gives r's directory the runs and batches of a workspace that is gone, as after a move to another disk.
// It fails if r has runs of its own. Open the directory again to reach them.
func (r *Runner) Adopt(gone *Runner) error { return r.workspace().Adopt(gone.workspace()) }
