package runner

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/runner/internal/cache"
)

// A Pruning says what to drop. Runs that are going on, or that hold unapplied changes, are never dropped,
// nor is what they lie on. Nor is a run whose applied work has been removed from the work tree, and is in no commit.
type Pruning struct {
	UnusedFor time.Duration // images, snapshots and caches that have been so for longer go; so do finished runs
	MaxBytes  int64         // of the others, the least recently used go until the rest fit
	Runs      bool          // this workspace's finished runs go whatever their age
}

// DefaultPruning returns what happens by itself.
func DefaultPruning() Pruning { return Pruning{UnusedFor: cache.UnusedFor, MaxBytes: cache.MaxBytes} }

// Pruned counts what was dropped.
type Pruned struct {
	Runs      int // that had nothing left to apply
	Images    int // and agents' packages
	Snapshots int // of workspaces
	Caches    int // and results of prepare
	Kept      int // runs that stay because their applied work is missing; a notice names each
}

// Prune drops what is no longer needed, in all workspaces.
func (r *Runner) Prune(ctx context.Context, how Pruning) (Pruned, error) {
	done, err := cache.Prune(r.logged(ctx), r.workspace(), cache.Pruning(how))
	for _, run := range done.Kept {
		r.workspace().Tellf("kept run %s of %s: some of its applied work is in neither the work tree nor a commit", run.Name, run.Tree)
	}
	return Pruned{Runs: done.Runs, Images: done.Images, Snapshots: done.Snapshots, Caches: done.Caches, Kept: len(done.Kept)}, err
}
