package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/control"
)

func (run *Run) connect(ctx context.Context) (control.Client, error) {
	if !run.live() {
		owner := run.owner().record.Name
		failure := advice.About(advice.Resume, owner, fmt.Errorf("run %s has ended", run.record.Name), "resume run "+owner)
		return control.Client{}, &NotRunningError{Name: run.record.Name, Ended: true, failure: failure}
	}
	c, err := control.Connect(ctx, run.owner().dir)
	if err != nil {
		failure := advice.Errorf("try again in a moment", "run %s is starting or ending", run.record.Name)
		return c, &NotRunningError{Name: run.record.Name, failure: failure}
	}
	return c, nil
}

// checkpoint has a run that is going on record its changes so far, and reports whether it did.
func (run *Run) checkpoint(ctx context.Context) (bool, error) {
	c, err := run.connect(ctx)
	if err != nil {
		return false, nil //nolint:nilerr // it is not going on
	}
	defer c.Close()
	err = c.Checkpoint()
	if _, refused := errors.AsType[control.Refusal](err); refused {
		return false, fmt.Errorf("cannot record the changes of run %s so far: %w", run.record.Name, err)
	}
	return err == nil, run.load()
}

// Exec runs a command beside the run's own, with the same access, and returns its status. With no command it runs a shell.
// dir is relative to the workspace. Once it has begun, this process's interrupts go to it.
func (run *Run) Exec(ctx context.Context, command []string, dir string, stdio Stdio) (int, error) {
	c, err := run.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if len(command) == 0 {
		command = []string{inside.Guest, "shell"}
	}
	return c.Exec(control.Exec{Command: command, Dir: dir}, run.runner.clientStdio(stdio))
}

// Attach shows a run that was started apart until it ends, or until the user detaches, which it reports.
// Without a terminal on both sides, it gives the output from the start.
func (run *Run) Attach(ctx context.Context, stdio Stdio) (detached bool, err error) {
	if _, err := os.Stat(run.path(outputFile)); err != nil {
		return false, advice.Errorf("agentspec exec "+run.record.Name+"  gives a shell in one that is going on", "run %s was not started with -d, so its output went to its own terminal", run.record.Name)
	}
	if c, err := run.connect(ctx); err == nil {
		defer c.Close()
		if own := run.runner.clientStdio(stdio); own.Interactive() {
			detached, err = c.Attach(own)
			if !errors.Is(err, control.ErrNoConsole) {
				return detached, err
			}
		}
	}
	return false, run.Output(ctx, stdio.Out, true)
}

// Output copies what a run that was started apart has printed. With follow, it goes on until the run ends.
func (run *Run) Output(ctx context.Context, w io.Writer, follow bool) error {
	f, err := os.Open(run.path(outputFile))
	if err != nil {
		return advice.Errorf("only a run that was started with -d or in bulk keeps it", "run %s has kept no output", run.record.Name)
	}
	defer f.Close()
	w = run.runner.guard(w)
	return run.keepReading(ctx, follow, func() error {
		_, err := io.Copy(w, f)
		return err
	})
}

// Log passes each of the run's network decisions to use, in the order in which they were logged,
// and stops at its first error. With follow, it goes on until the run ends.
func (run *Run) Log(ctx context.Context, follow bool, use func(audit.Entry) error) error {
	log := auditlog.Reader{Path: run.path(logFile)}
	return run.keepReading(ctx, follow, func() error { return log.Read(use) })
}

const poll = 50 * time.Millisecond

// keepReading calls read once or, with follow, until it has been called after the run's end.
func (run *Run) keepReading(ctx context.Context, follow bool, read func() error) error {
	for {
		more := follow && run.stillLive(ctx)
		if err := read(); err != nil || !more {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

func (run *Run) stillLive(ctx context.Context) bool {
	run.runner.Recover(ctx) // its runner may have been killed
	return run.load() == nil && run.live()
}

// Wait returns once the run has ended and its changes are recorded. [Run.Info] then has its status.
func (run *Run) Wait(ctx context.Context) error {
	l, err := fsutil.Lock(ctx, run.path(lockFile))
	if err != nil {
		return err
	}
	l.Close()
	run.runner.Recover(ctx)
	if err := run.load(); err != nil {
		return fmt.Errorf("run %s failed to start, or was discarded", filepath.Base(run.dir))
	}
	return nil
}

// Stop ends the run as SIGTERM to its runner would, and waits for that.
func (run *Run) Stop(ctx context.Context) error {
	for run.stillLive(ctx) {
		if c, err := run.connect(ctx); err == nil {
			_ = c.Stop() // The run may end first.
			c.Close()
			break
		}
		time.Sleep(poll)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return run.Wait(ctx)
}

// DialSSH returns a connection to the run's SSH server, which leads into its sandbox.
func (run *Run) DialSSH(ctx context.Context) (*net.UnixConn, error) {
	c, err := run.connect(ctx)
	if err != nil {
		return nil, err
	}
	c.Close()
	return control.Dial(run.owner().dir)
}
