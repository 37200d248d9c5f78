package changes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/missing"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A treeApply is the changes of one apply to the work tree.
type treeApply struct {
	run     *state.Run
	pending []store.Change // all that are unapplied
	fresh   []store.Change // those of them that it brings
	again   []store.Change // those that were applied before, and that it brings once more

	sinceSync map[string]bool // as in [missing.Work]
}

func (a *treeApply) changes() []store.Change { return store.Compose(a.again, a.fresh) }

func (a *treeApply) left() int { return len(a.pending) - len(a.fresh) }

// leave takes the changes that conflict out of the apply.
func (a *treeApply) leave(conflicts []apply.Conflict) {
	conflicting := map[string]bool{}
	for _, c := range conflicts {
		conflicting[c.Path] = true
	}
	a.fresh = slices.DeleteFunc(a.fresh, func(c store.Change) bool { return conflicting[c.Path] })
	a.again = slices.DeleteFunc(a.again, func(c store.Change) bool { return conflicting[c.Path] })
}

func applyToTree(ctx context.Context, run *state.Run, sel Selection) (result Result, err error) {
	lock, err := run.TreeWorkspace().LockTree(ctx, fsutil.Lock)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	pending, err := unapplied(ctx, run)
	if err != nil {
		return Result{}, err
	}
	a := &treeApply{run: run, pending: pending, fresh: sel.filter(pending)}
	lost, err := missing.FromTree(ctx, run)
	if err != nil {
		return Result{}, err
	}
	if sel.Again {
		a.again = sel.filter(lost.All())
		a.sinceSync = lost.SinceSync
	} else {
		result.Missing = pathsOf(sel.filter(lost.Removed))
	}
	if len(a.fresh)+len(a.again) > 0 {
		err = a.bring(ctx, sel, &result)
	}
	if err != nil {
		return Result{}, err
	}
	if len(result.Missing) > 0 && len(a.fresh) > 0 && !sel.DryRun { // This apply may have brought some of it.
		lost, err = missing.FromTree(ctx, run)
		if err == nil {
			result.Missing = pathsOf(sel.filter(lost.Removed))
		}
	}
	result.Left = a.left()
	return result, nil
}

// bring checks the changes and writes them. The caller holds the tree's lock.
func (a *treeApply) bring(ctx context.Context, sel Selection, result *Result) error {
	run := a.run
	changes, err := a.withMarks(ctx)
	if err != nil {
		return err
	}
	var marked MarkedError
	marked.add(changes, sel)
	if len(marked.Changes) > 0 {
		return &marked
	}
	options := apply.Options{ThreeWay: sel.ThreeWay, Labels: store.Labels{Ours: "yours", Theirs: "run " + run.Name}}
	options.Known, err = sparseConflicts(ctx, run, a.changes())
	if err != nil {
		return err
	}
	writes, err := apply.Prepare(ctx, string(run.Tree), run.Store(), a.changes(), options)
	if err != nil {
		return err
	}
	defer writes.Close()
	if len(writes.Conflicts) > 0 && !sel.ThreeWay {
		return &ConflictError{Conflicts: writes.Conflicts}
	}
	a.leave(writes.Conflicts)
	brought := pathsOf(a.changes())
	result.Changes = slices.DeleteFunc(changes, func(c Change) bool {
		_, found := slices.BinarySearch(brought, c.Path)
		return !found
	})
	result.Merged = writes.Merged
	result.Unresolved = writes.Unresolved
	result.Conflicts = writes.Conflicts
	if len(brought) == 0 {
		return nil
	}
	result.Warnings = slices.Concat(checkoutWarnings(ctx, run), hardLinkWarnings(writes))
	if sel.DryRun {
		return nil
	}
	if err := a.write(ctx, writes); err != nil {
		return fmt.Errorf("nothing was applied: %w", err)
	}
	return finishWriting(run)
}

// withMarks judges the changes among the files that they lead to.
// Where a sync has brought in the loss of some work, the run's result no longer has that, such as a symlink.
func (a *treeApply) withMarks(ctx context.Context) ([]Change, error) {
	files := a.run.Result
	if len(a.again) > 0 {
		var err error
		files, err = a.run.Store().With(ctx, files, a.changes())
		if err != nil {
			return nil, err
		}
	}
	return withMarks(ctx, a.run, files, a.changes())
}

// write makes all that an undo will need, and then changes the work tree and the record.
func (a *treeApply) write(ctx context.Context, writes *apply.Plan) (err error) {
	run := a.run
	done := state.Apply{Time: time.Now(), Syncs: len(run.Syncs)}
	done.Applied, err = a.move(ctx, run.Applied)
	if err != nil {
		return err
	}
	done.Seen = done.Applied
	if run.Seen != run.Applied { // The work tree lacks what prepare wrote.
		done.Seen, err = a.move(ctx, run.Seen)
		if err != nil {
			return err
		}
	}
	done.Tree, err = writes.Backup(ctx)
	if err != nil {
		return err
	}
	return writeTree(ctx, run, writes, func() {
		run.Applies = append(run.Applies, done)
		run.NoteApplied(done.Applied.After, done.Seen.After, a.left())
	})
}

// move returns what one of the record's commits becomes with this apply, and what an undo would set it back to.
func (a *treeApply) move(ctx context.Context, commit store.OID) (m state.Move, err error) {
	run := a.run
	m = state.Move{Before: commit, After: run.Result}
	if commit != run.Applied || a.left() > 0 {
		m.After, err = run.Store().With(ctx, commit, a.fresh)
	}
	if err != nil || len(a.again) == 0 {
		return m, err
	}
	// What is brought again was not in the work tree, so after an undo it counts as unapplied.
	applied, err := run.Store().Changes(ctx, run.Baseline, run.Applied)
	if err != nil {
		return m, err
	}
	again := pathsOf(a.again)
	applied = slices.DeleteFunc(applied, func(c store.Change) bool {
		_, found := slices.BinarySearch(again, c.Path)
		return !found
	})
	// Where only the later applies were lost, the earlier ones still count.
	later := slices.DeleteFunc(slices.Clone(a.again), func(c store.Change) bool { return !a.sinceSync[c.Path] })
	applied = slices.DeleteFunc(applied, func(c store.Change) bool { return a.sinceSync[c.Path] })
	m.Before, err = run.Store().With(ctx, commit, store.Reversed(slices.Concat(applied, later)))
	return m, err
}

// pathsOf returns the paths of some changes, sorted.
func pathsOf(changes []store.Change) []string {
	var paths []string
	for _, c := range changes {
		paths = append(paths, c.Path)
	}
	slices.SortFunc(paths, strings.Compare)
	return paths
}
