package cache

import (
	"context"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/runner/internal/missing"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// keptRuns is how many runs with nothing left to apply stay listed.
const keptRuns = 10

// dropOldRuns makes room for a new run among the few that stay listed.
func dropOldRuns(ctx context.Context, w state.Workspace) {
	_, kept := dropRuns(ctx, w, keptRuns-1, func(run *state.Run) bool { return !run.Retained && !run.MayHoldMore() })
	for _, run := range kept { // From now on only a prune looks for their work, and not every start.
		run.IfDone(func() {
			run.Retained = true
			_ = run.Save() // If this fails, the next start looks again.
		})
	}
}

// dropRuns drops the runs that have nothing left to apply and that mayGo agrees to, but for the latest few.
// It returns how many, and those that it kept since they may hold the only copy of their work.
func dropRuns(ctx context.Context, w state.Workspace, keep int, mayGo func(*state.Run) bool) (dropped int, kept []*state.Run) {
	runs, _ := w.List()
	needed := map[string]bool{}
	for _, run := range runs {
		if !run.State.Done() {
			needed[run.Name] = true
			needed[run.OwnerName] = true
		}
	}
	runs = slices.DeleteFunc(runs, func(run *state.Run) bool { return needed[run.Name] || !mayGo(run) })
	slices.SortStableFunc(runs, func(a, b *state.Run) int { return a.Ended.Compare(b.Ended) })
	for _, run := range runs[:max(0, len(runs)-keep)] {
		run.IfDone(func() {
			onlyCopy := mayBeOnlyCopy(ctx, run)
			switch {
			case ctx.Err() != nil: // The search was cut short.
			case onlyCopy:
				kept = append(kept, run)
			case run.Remove() == nil:
				dropped++
			}
		})
	}
	return dropped, kept
}

// mayBeOnlyCopy reports whether some of a run's applied work is in neither the work tree nor a commit.
// Work that the user has rewritten, or whose repository cannot be read, holds a run only until that is old.
func mayBeOnlyCopy(ctx context.Context, run *state.Run) bool {
	work, err := missing.FromRepository(ctx, run)
	debug.Decide(ctx, "applied work", "run", run.Name, "removed", len(work.Removed), "rewritten", len(work.Rewritten), "error", err)
	if len(work.Removed) > 0 {
		return true
	}
	inDoubt := err != nil || len(work.Rewritten) > 0
	return inDoubt && time.Since(run.Ended) <= UnusedFor
}
