package runner

import (
	"errors"
	"fmt"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/live"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// A NotFoundError says that the workspace has no such run. It wraps a [*diag.Failure] with a hint.
type NotFoundError struct {
	Name string // empty if the latest run was asked for

	failure error
}

// Error names the run.
func (e *NotFoundError) Error() string {
	if e.failure == nil {
		return fmt.Sprintf("this workspace has no run %q", e.Name)
	}
	return e.failure.Error()
}

// Unwrap returns the failure that has the hint.
func (e *NotFoundError) Unwrap() error { return e.failure }

// A NotRunningError says that a run's command is not running, although that was needed.
// It wraps a [*diag.Failure] with a hint.
type NotRunningError struct {
	Name  string // empty for a session that has not made its run yet
	Ended bool   // if it is false, the run is starting or ending, and a later try may work

	failure error
}

// Error names the run.
func (e *NotRunningError) Error() string {
	if e.failure == nil {
		return fmt.Sprintf("run %s is not running", e.Name)
	}
	return e.failure.Error()
}

// Unwrap returns the failure that has the hint.
func (e *NotRunningError) Unwrap() error { return e.failure }

// A MarkedError lists the changes that must be allowed or skipped. Nothing was written.
type MarkedError struct{ Changes []Change }

// Error counts the changes.
func (e *MarkedError) Error() string {
	return fmt.Sprintf("nothing was applied: %s must be allowed by name", text.Count(len(e.Changes), "change"))
}

// Unwrap returns a [*diag.Failure] with a hint.
func (e *MarkedError) Unwrap() error {
	return advice.Errorf("read each of them, and then allow it or skip it", "%s", e.Error())
}

// A Conflict is a change that does not fit the work tree as it is now.
type Conflict struct{ Path, Reason string }

func conflictsOf(internal []apply.Conflict) (conflicts []Conflict) {
	for _, c := range internal {
		conflicts = append(conflicts, Conflict{c.Path, string(c.Reason)})
	}
	return conflicts
}

// A ConflictError lists an apply's conflicts. Nothing was written.
type ConflictError struct {
	Conflicts []Conflict
	Branch    string // empty unless the apply was to a branch
}

// Error counts the conflicts.
func (e *ConflictError) Error() string {
	conflicts := text.Count(len(e.Conflicts), "conflict")
	if e.Branch != "" {
		return fmt.Sprintf("nothing was committed to branch %s: %s", text.Name(e.Branch), conflicts)
	}
	return fmt.Sprintf("nothing was applied: %s with your work tree", conflicts)
}

// Unwrap returns a [*diag.Failure] with a hint.
func (e *ConflictError) Unwrap() error {
	if e.Branch != "" {
		return advice.Errorf("skip those files, or apply to a new branch and merge the two", "%s", e.Error())
	}
	return advice.Errorf("ask for conflict markers, or skip those files", "%s", e.Error())
}

// An UndoConflictError lists the user's later edits that are in the way of an undo. Nothing was written.
type UndoConflictError struct{ Conflicts []Conflict }

// Error counts the conflicts.
func (e *UndoConflictError) Error() string {
	return fmt.Sprintf("nothing was undone: %s with your later edits", text.Count(len(e.Conflicts), "conflict"))
}

// Unwrap returns a [*diag.Failure] with a hint.
func (e *UndoConflictError) Unwrap() error {
	return advice.Errorf("ask for conflict markers, after moving aside each file that cannot have them", "%s", e.Error())
}

// publicError gives an error of the internal packages its exported type, if it has one.
func publicError(err error) error {
	if e, ok := errors.AsType[*state.NotFoundError](err); ok {
		return &NotFoundError{Name: e.Name, failure: err}
	}
	if e, ok := errors.AsType[*live.NotRunningError](err); ok {
		return &NotRunningError{Name: e.Name, Ended: e.Ended, failure: err}
	}
	if e, ok := errors.AsType[*changes.MarkedError](err); ok {
		return &MarkedError{Changes: changesOf(e.Changes)}
	}
	if e, ok := errors.AsType[*changes.ConflictError](err); ok {
		return &ConflictError{Conflicts: conflictsOf(e.Conflicts), Branch: e.Branch}
	}
	if e, ok := errors.AsType[*changes.UndoConflictError](err); ok {
		return &UndoConflictError{conflictsOf(e.Conflicts)}
	}
	return err
}
