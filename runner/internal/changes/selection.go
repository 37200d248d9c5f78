package changes

import (
	"context"
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/missing"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Selection chooses among a run's changes. The type of that name in package runner describes the fields.
type Selection struct {
	Only, Skip, Allow       []string
	Picked                  []store.Change
	Branch                  string
	DryRun, ThreeWay, Again bool
}

func covers(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return fsutil.Within(path, dir) })
}

// Selects reports whether Only and Skip choose a change at path.
func (sel Selection) Selects(path string) bool {
	all := len(sel.Only) == 0 || slices.Contains(sel.Only, ".")
	return !covers(sel.Skip, path) && (all || covers(sel.Only, path))
}

// chooser returns a test of whether sel chooses a path.
func (sel Selection) chooser() func(path string) bool {
	if sel.Picked == nil {
		return sel.Selects
	}
	picked := map[string]bool{}
	for _, c := range sel.Picked {
		picked[c.Path] = true
	}
	return func(path string) bool { return picked[path] }
}

func (sel Selection) filter(changes []store.Change) []store.Change {
	chooses := sel.chooser()
	return slices.DeleteFunc(slices.Clone(changes), func(c store.Change) bool { return !chooses(c.Path) })
}

// check refuses a selection that contradicts itself, or that does not fit the run.
func (sel Selection) check(ctx context.Context, run *state.Run) error {
	if sel.Branch != "" && (sel.ThreeWay || sel.Again) {
		return advice.Errorf("choose one or the other", "a branch gets no conflict markers, and nothing a second time")
	}
	if sel.Picked != nil && sel.Again {
		return advice.Errorf("name the paths to bring again", "only changes that are unapplied can be picked")
	}
	if err := checkPaths(ctx, run, slices.Concat(sel.Only, sel.Skip)); err != nil {
		return err
	}
	return checkPicked(ctx, run, sel.Picked)
}

// checkPaths refuses a mistyped path, which would otherwise apply more or less than was meant.
func checkPaths(ctx context.Context, run *state.Run, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	applied, err := missing.Applied(ctx, run)
	if err != nil {
		return err
	}
	pending, err := unapplied(ctx, run)
	if err != nil {
		return err
	}
	all := slices.Concat(applied, pending)
	for _, p := range paths {
		if p != "." && !slices.ContainsFunc(all, func(c store.Change) bool { return fsutil.Within(c.Path, p) }) {
			problem := fmt.Errorf("run %s changed nothing at %s", run.Name, text.Name(p))
			return advice.About(advice.ListChanges, run.Name, problem, "choose among the paths of its changes")
		}
	}
	return nil
}

// checkPicked refuses changes that are no longer what the user picked.
func checkPicked(ctx context.Context, run *state.Run, picked []store.Change) error {
	if picked == nil {
		return nil
	}
	pending, err := unapplied(ctx, run)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(picked, func(p store.Change) bool { return !slices.Contains(pending, p) }) {
		return advice.Errorf("choose again", "nothing was applied: run %s has changed those files since", run.Name)
	}
	return nil
}
