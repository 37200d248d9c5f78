package runner

import (
	"context"
	"io"
	"net"
	"os"

	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/live"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// Stdio is a command's standard input, output and error, all of which must be set.
type Stdio struct{ In, Out, Err *os.File }

func (r *Runner) clientStdio(s Stdio) control.Stdio {
	return control.Stdio{Files: terminal.Files(s), Clipboard: r.clipboard}
}

// guard returns the writer for untrusted output to w.
func (r *Runner) guard(w io.Writer) io.Writer { return r.clientStdio(Stdio{}).Guard(w) }

func (run *Run) follower() live.Follower {
	return live.Follower{Run: run.stored, Recover: changes.RecoverRun}
}

// Exec runs a command beside the run's own, with the same access, and returns its status. With no command it runs a shell.
// dir is relative to the workspace. Once it has begun, this process's interrupts go to it.
// It fails with a [*NotRunningError] unless the run is going on.
func (run *Run) Exec(ctx context.Context, command []string, dir string, stdio Stdio) (int, error) {
	status, err := live.Exec(run.logged(ctx), run.stored, control.Exec{Command: command, Dir: dir}, run.runner.clientStdio(stdio))
	return status, publicError(err)
}

// Attach shows a run that was started apart until it ends, or until the user detaches, which it reports.
// Without a terminal on both sides, it gives the output from the start.
func (run *Run) Attach(ctx context.Context, stdio Stdio) (detached bool, err error) {
	return run.follower().Attach(run.logged(ctx), run.runner.clientStdio(stdio))
}

// Output copies what a run that was started apart has printed. With follow, it goes on until the run ends.
// Of any other run it copies [Run.Answer], if there is one.
func (run *Run) Output(ctx context.Context, w io.Writer, follow bool) error {
	return run.follower().Output(run.logged(ctx), run.runner.guard(w), follow)
}

// SetupOutput copies the end of what the steps of setup have printed, if this run built its image.
// With follow, it goes on until the run ends.
func (run *Run) SetupOutput(ctx context.Context, w io.Writer, follow bool) error {
	return run.follower().SetupOutput(run.logged(ctx), run.runner.guard(w), follow)
}

// Log passes each of the run's network decisions to use, in the order in which they were logged,
// and stops at its first error. With follow, it goes on until the run ends.
func (run *Run) Log(ctx context.Context, follow bool, use func(audit.Entry) error) error {
	return run.follower().Log(run.logged(ctx), follow, use)
}

// SetupLog is [Run.Log] for the last time that the setup of the spec at a real path was run, whether or not that went well.
func (r *Runner) SetupLog(spec string, use func(audit.Entry) error) error {
	entries := auditlog.Reader{Path: r.workspace().SetupLog(spec)}
	return entries.Read(use)
}

// Wait returns once the run has ended and its changes are recorded. [Run.Info] then has its status.
func (run *Run) Wait(ctx context.Context) error { return run.follower().Wait(run.logged(ctx)) }

// Stop ends the run as SIGTERM to its runner would, and waits for that. If the runner's process does not answer,
// it is sent SIGCONT, and if that does not help, SIGKILL. The changes are kept either way.
func (run *Run) Stop(ctx context.Context) error { return run.follower().Stop(run.logged(ctx)) }

// DialSSH returns a connection to the run's SSH server, which leads into its sandbox.
// It fails with a [*NotRunningError] unless the run is going on.
func (run *Run) DialSSH(ctx context.Context) (*net.UnixConn, error) {
	conn, err := live.DialSSH(run.logged(ctx), run.stored)
	return conn, publicError(err)
}
