// Package missing finds the work of a run that was applied, and that the user has since lost: to git checkout,
// an aborted rebase or a deleted branch. The run may then hold the only copy.
//
// [FromTree] looks in the work tree, and [FromRepository] in the repository's commits as well. Neither writes anything.
package missing

import (
	"context"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Work is the changes that are missing.
type Work struct {
	Removed   []store.Change // The file is without the change, which would apply cleanly, or git has reset it.
	Rewritten []store.Change // The same part of the file now holds something else.

	// SinceSync has the path of each change that only applies after the latest sync brought.
	SinceSync map[string]bool
}

// All returns the changes of both kinds.
func (w Work) All() []store.Change { return slices.Concat(w.Removed, w.Rewritten) }

// Applied returns all the work that the run has given the work tree, missing or not. A file may have several changes.
func Applied(ctx context.Context, run *state.Run) ([]store.Change, error) {
	trails, err := trailsUpTo(ctx, run, run.Applied)
	return changesOf(trails), err
}

// FromTree returns the work that was applied to the work tree, and is no longer there.
func FromTree(ctx context.Context, run *state.Run) (Work, error) {
	trails, err := trailsUpTo(ctx, run, run.Applied)
	if err != nil || len(trails) == 0 {
		return Work{}, err
	}
	j, err := newJudge(ctx, run.Store(), changesOf(trails))
	if err != nil {
		return Work{}, err
	}
	defer j.close()
	return notInTree(ctx, j, run, trails)
}

// FromRepository returns the run's work that is in neither the work tree nor a commit that a ref leads to.
func FromRepository(ctx context.Context, run *state.Run) (Work, error) {
	trails, err := trailsUpTo(ctx, run, run.Result)
	if err != nil || len(trails) == 0 {
		return Work{}, err
	}
	if err := run.TreeWorkspace().CheckPresent(); err != nil {
		return Work{}, err
	}
	j, err := newJudge(ctx, run.Store(), changesOf(trails))
	if err != nil {
		return Work{}, err
	}
	defer j.close()
	work, err := notInTree(ctx, j, run, trails)
	if err != nil || len(work.All()) == 0 {
		return work, err
	}
	h, err := readHistory(ctx, run, work.All())
	if err != nil {
		return Work{}, err
	}
	committed := func(c store.Change) bool { return h.holds(ctx, j, c) }
	work.Removed = slices.DeleteFunc(work.Removed, committed)
	work.Rewritten = slices.DeleteFunc(work.Rewritten, committed)
	return work, nil
}

// workUpTo returns the agent's changes from the start of the run to a commit.
// What had been applied before a sync is among them, although the sync made it part of the baseline.
// lastPeriod gives, for each file, the number of syncs that came before its last change.
func workUpTo(ctx context.Context, run *state.Run, end store.OID) (work []store.Change, lastPeriod map[string]int, err error) {
	lastPeriod = map[string]int{}
	for i, period := range append(slices.Clone(run.Syncs), state.Sync{Baseline: run.Baseline, Applied: end}) {
		changes, err := run.Store().Changes(ctx, period.Baseline, period.Applied)
		if err != nil {
			return nil, nil, err
		}
		work = store.Compose(work, changes)
		for _, c := range changes {
			lastPeriod[c.Path] = i
		}
	}
	return work, lastPeriod, nil
}

func notInTree(ctx context.Context, j *judge, run *state.Run, trails []trail) (Work, error) {
	tree, err := apply.OpenTree(string(run.Tree))
	if err != nil {
		return Work{}, err
	}
	defer tree.Close()
	work := Work{SinceSync: map[string]bool{}}
	committed := sync.OnceValue(func() map[string]store.Entry { return filesOfFirstHead(ctx, run) })
	for _, t := range trails {
		here, err := tree.Version(t.someChange())
		if err != nil {
			return Work{}, err
		}
		from, found, err := j.follow(ctx, t, here, func() (string, error) { return tree.Text(t.path) })
		if err != nil {
			return Work{}, err
		}
		// Git has removed the work together with the user's uncommitted edits, on which it lay. No one has rewritten it.
		if found == rewritten && committed() != nil && committed()[string(run.Prefix)+t.path] == here {
			found = removed
		}
		switch found {
		case removed:
			work.Removed = append(work.Removed, t.from(from))
			work.SinceSync[t.path] = from.sinceSync
		case rewritten:
			work.Rewritten = append(work.Rewritten, t.from(from))
		case present:
		}
	}
	return work, nil
}
