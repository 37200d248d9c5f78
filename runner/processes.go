package runner

import (
	"context"
	"io"
)

// A Process is one of the spec's start, as a run had it at its last start.
type Process struct {
	Name   string `json:"name"`
	Failed bool   `json:"failed,omitempty"` // it did not become ready, or it failed before the command ended
	Exit   *int   `json:"exit,omitempty"`   // its status, if it failed while the command ran
}

// ProcessOutput is [Run.ServiceOutput] for a process of the spec's start.
func (run *Run) ProcessOutput(ctx context.Context, name string, w io.Writer, follow bool) error {
	return publicError(run.follower().ProcessOutput(run.logged(ctx), name, run.runner.guard(w), follow))
}
