package runner

import "fmt"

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
