package runner

import (
	"context"
	"io"

	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/live"
)

// A Service is one of the spec's, as a run had it at its last start.
type Service struct {
	Name   string `json:"name"`
	Failed bool   `json:"failed,omitempty"` // it did not become ready, or it ended before the command did
	Exit   *int   `json:"exit,omitempty"`   // its status, if it exited while the command ran
}

// ServiceOutput copies the end of what one of the run's services has printed, with secrets masked.
// With follow, it goes on until the run ends.
func (run *Run) ServiceOutput(ctx context.Context, service string, w io.Writer, follow bool) error {
	return publicError(run.follower().ServiceOutput(run.logged(ctx), service, run.runner.guard(w), follow))
}

// ServiceExec is [Run.Exec] in the sandbox of a service, with that service's access, user and directory.
func (run *Run) ServiceExec(ctx context.Context, service string, command []string, stdio Stdio) (int, error) {
	if err := run.stored.CheckService(service); err != nil {
		return 0, publicError(err)
	}
	e := control.Exec{Command: command, Service: service}
	status, err := live.Exec(run.logged(ctx), run.stored, e, run.runner.clientStdio(stdio))
	return status, publicError(err)
}
