package changes

import (
	"context"
	"fmt"
	"io"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Comparison is the way from one commit to another, which may be in two runs.
type Comparison struct {
	from, to  store.OID
	fromStore store.Store
	run       state.Run // It has the commit to, and says what is marked in that.
	paths     []string  // If there are any, nothing else is compared.
}

// recorded compares the run's baseline with its result.
func recorded(run *state.Run) *Comparison {
	return &Comparison{from: run.Baseline, to: run.Result, fromStore: run.Store(), run: *run}
}

// CompareWithBaseline returns all that a run had changed at a point. If that names no checkpoint, it records as [List] does.
func CompareWithBaseline(ctx context.Context, w state.Workspace, p state.Point, paths []string) (*Comparison, error) {
	run, err := w.Find(p.Run)
	if err != nil {
		return nil, err
	}
	p.Run = run.Name
	if p.Checkpoint == 0 {
		if err := recordIfDue(ctx, run); err != nil {
			return nil, err
		}
	}
	to, err := momentAt(ctx, run, p)
	if err != nil {
		return nil, err
	}
	return between(run, to.Baseline, to, paths), nil
}

// Compare returns the way from the files at one point to those at another. It changes nothing of what an apply would write.
func Compare(ctx context.Context, w state.Workspace, from, to state.Point, paths []string) (*Comparison, error) {
	var sides []moment
	for _, p := range []state.Point{from, to} {
		run, pinned, err := Pin(ctx, w, p)
		if err != nil {
			return nil, err
		}
		side, err := momentAt(ctx, run, pinned)
		if err != nil {
			return nil, err
		}
		sides = append(sides, side)
	}
	a, b := sides[0].run, sides[1].run
	if a.Tree != b.Tree || len(a.Baseline) != len(b.Baseline) {
		problem := fmt.Errorf("runs %s and %s are not of the same repository", a.Name, b.Name)
		return nil, advice.Wrap(problem, "compare two runs of the workspace, or two of the same mount")
	}
	return between(a, sides[0].Result, sides[1], paths), nil
}

func between(fromRun *state.Run, from store.OID, to moment, paths []string) *Comparison {
	c := &Comparison{from: from, to: to.Result, fromStore: fromRun.Store(), run: *to.run, paths: paths}
	c.run.Leaks = to.details.Leaks
	return c
}

// List returns the changes, in git's order.
func (c *Comparison) List(ctx context.Context) (changes []Change, err error) {
	err = c.run.Store().Joined(c.fromStore, func(s store.Store) error {
		changes, err = c.list(ctx, s)
		return err
	})
	return changes, err
}

// Patch writes the changes that [Comparison.List] returned, as [Patch] does.
func (c *Comparison) Patch(ctx context.Context, w io.Writer, changes []Change, binary bool) error {
	if len(changes) == 0 {
		return nil
	}
	return c.run.Store().Joined(c.fromStore, func(s store.Store) error { return c.patch(ctx, s, w, changes, binary) })
}
