package runner

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/runner/internal/changes"
)

// UndoOptions adjust an undo.
type UndoOptions struct {
	ThreeWay bool // where the user's later edits overlap, leave conflict markers, and bring back a file that they deleted
	DryRun   bool // check all, and write nothing
}

// An UndoResult says what an undo did.
type UndoResult struct {
	Applied       time.Time  // when the apply had happened
	Files         []string   // that the apply had written or deleted
	Merged        []string   // those of them that keep the user's later edits
	Unresolved    []Conflict // with ThreeWay, those of them that the user must look at
	DroppedCaches bool       // the apply had saved the run's caches, and later runs start without them

	Branch        string // if the apply was to a branch, which then has lost those commits
	DeletedBranch bool   // the apply had made that branch
	AlreadyUndone bool   // the user had deleted, renamed or reset that branch, so no branch was changed
}

// LastApplied returns when the apply happened that [Run.Undo] would take back. It is zero if there is none.
func (run *Run) LastApplied() time.Time {
	when, _ := run.stored.LastApplied()
	return when
}

// Undo takes back the run's last apply, around the user's later edits: all of it, or none.
// Those changes are then unapplied again, and a further Undo takes back the apply before. A refusal is an [*UndoConflictError].
func (run *Run) Undo(ctx context.Context, o UndoOptions) (UndoResult, error) {
	result, err := changes.Undo(run.logged(ctx), run.stored, changes.UndoOptions(o))
	return UndoResult{
		Applied:       result.Applied,
		Files:         result.Files,
		Merged:        result.Merged,
		Unresolved:    conflictsOf(result.Unresolved),
		DroppedCaches: result.DroppedCaches,
		AlreadyUndone: result.AlreadyUndone,
		Branch:        result.Branch,
		DeletedBranch: result.DeletedBranch,
	}, publicError(err)
}
