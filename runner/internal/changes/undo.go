package changes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/branch"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// UndoOptions adjust an undo. The type of that name in package runner describes the fields.
type UndoOptions struct{ ThreeWay, DryRun bool }

// An UndoResult says what an undo did. The type of that name in package runner describes the fields.
type UndoResult struct {
	Applied       time.Time
	Files, Merged []string
	Unresolved    []apply.Conflict
	DroppedCaches bool
	Branch        string
	DeletedBranch bool
	AlreadyUndone bool
}

// An UndoConflictError lists the user's later edits that are in the way.
type UndoConflictError struct{ Conflicts []apply.Conflict }

func (e *UndoConflictError) Error() string { return "some later edits conflict" }

// Undo takes back the run's last apply: all of it, or none.
func Undo(ctx context.Context, run *state.Run, o UndoOptions) (UndoResult, error) {
	defer debug.Stage(ctx, "undo")()
	release, err := holdAsItIs(ctx, run)
	if err != nil {
		return UndoResult{}, err
	}
	defer release()
	if err := run.TreeWorkspace().CheckPresent(); err != nil {
		return UndoResult{}, err
	}
	when, toBranch := run.LastApplied()
	switch {
	case when.IsZero():
		return UndoResult{}, nothingToUndo(run)
	case toBranch:
		return undoOnBranch(ctx, run, o)
	}
	return undoInTree(ctx, run, o)
}

func undoOnBranch(ctx context.Context, run *state.Run, o UndoOptions) (UndoResult, error) {
	round := *run.LastRound()
	undo, err := branch.OpenUndo(ctx, run, round)
	if err != nil {
		return UndoResult{}, err
	}
	result := UndoResult{Applied: round.Time, Branch: round.Branch, AlreadyUndone: !undo.MovesBranch()}
	result.DeletedBranch = undo.MovesBranch() && round.From == ""
	if o.DryRun {
		return result, nil
	}
	return result, undo.Do(ctx)
}

func nothingToUndo(run *state.Run) error {
	if run.Written == "" && run.Applied != run.Baseline {
		hint := fmt.Sprintf("take its changes back with  agentspec diff %s | git apply -R", run.Name)
		return advice.Errorf(hint, "run %s was applied by a release that kept nothing for an undo", run.Name)
	}
	return advice.Errorf("see which runs are applied with  agentspec ls", "run %s has no apply to undo", run.Name)
}

func undoInTree(ctx context.Context, run *state.Run, o UndoOptions) (UndoResult, error) {
	last := *run.LastApply()
	lock, err := run.TreeWorkspace().LockTree(ctx, fsutil.Lock)
	if err != nil {
		return UndoResult{}, err
	}
	defer lock.Close()
	changes, err := run.Store().Changes(ctx, last.Tree.After, last.Tree.Before)
	if err != nil {
		return UndoResult{}, err
	}
	labels := store.Labels{Ours: "yours", Theirs: "before run " + run.Name}
	options := apply.Options{ThreeWay: o.ThreeWay, Labels: labels, Perms: last.Tree.Perms}
	writes, err := apply.Prepare(ctx, string(run.Tree), run.Store(), changes, options)
	if err != nil {
		return UndoResult{}, err
	}
	defer writes.Close()
	if len(writes.Conflicts) > 0 {
		return UndoResult{}, &UndoConflictError{sinceApply(writes.Conflicts)}
	}
	result := UndoResult{
		Applied: last.Time, Files: pathsOf(changes), Merged: writes.Merged,
		Unresolved: sinceApply(writes.Unresolved), DroppedCaches: last.SavedCaches,
	}
	if o.DryRun {
		return result, nil
	}
	if err := takeBack(ctx, run, last, writes); err != nil {
		return UndoResult{}, fmt.Errorf("nothing was undone: %w", err)
	}
	return result, finishWriting(run)
}

// takeBack changes the work tree and the record.
func takeBack(ctx context.Context, run *state.Run, last state.Apply, writes *apply.Plan) error {
	before, err := recordWithout(ctx, run, last)
	if err != nil {
		return err
	}
	// Applying was the user's word that the run can be trusted. If the undo then fails, the loss is a cache.
	if last.SavedCaches {
		if err := cache.Withdraw(ctx, run); err != nil {
			return err
		}
	}
	return writeTree(ctx, run, writes, func() {
		run.Applies = run.Applies[:len(run.Applies)-1]
		run.Baseline = before.baseline
		run.Files = before.files
		run.NoteApplied(before.applied, before.seen, before.pending)
	})
}

// sinceApply words conflicts for an undo, in which the other side is not the agent.
func sinceApply(conflicts []apply.Conflict) []apply.Conflict {
	reasons := map[apply.Reason]apply.Reason{
		apply.UserAdded:     "the apply deleted it, and you have made another",
		apply.UserDeleted:   "you have deleted it since",
		apply.AgentDeleted:  "the apply added it, and you have changed it since",
		apply.BothChanged:   "you have changed it since",
		apply.SamePart:      "you have changed the same part of it since",
		apply.MadeDirectory: "you have made it a directory since",
	}
	conflicts = slices.Clone(conflicts)
	for i, c := range conflicts {
		if reason, ok := reasons[c.Reason]; ok {
			conflicts[i].Reason = reason
		}
	}
	return conflicts
}
