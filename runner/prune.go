package runner

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/runner/internal/cache"
)

// A Pruning says what to drop. Runs that are going on, or that hold unapplied changes, are never dropped,
// nor is what they lie on.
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
}

// Prune drops what is no longer needed, in all workspaces.
func (r *Runner) Prune(ctx context.Context, how Pruning) (Pruned, error) {
	done, err := cache.Prune(r.logged(ctx), r.workspace(), cache.Pruning(how))
	return Pruned(done), err
}
