package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/service"
	"github.com/agentspec/agentspec/runner/internal/state"
)

const (
	poll = 50 * time.Millisecond
	// slowPoll is for a reader that has followed a run for some seconds, and may do so all day.
	slowPoll = 250 * time.Millisecond
)

// A Follower waits on a run. Its supervisor may be killed meanwhile, and then no one else would end the run.
type Follower struct {
	Run     *state.Run
	Recover func(context.Context, *state.Run) // finishes the run if its supervisor is gone
}

func (f Follower) stillLive(ctx context.Context) bool {
	f.Recover(ctx, f.Run)
	return f.Run.Load() == nil && f.Run.State.Live()
}

func pause(ctx context.Context) error { return pauseFor(ctx, poll) }

func pauseFor(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// keepReading calls read once or, with follow, until it has been called after the run's end.
func (f Follower) keepReading(ctx context.Context, follow bool, read func() error) error {
	if follow {
		defer meanwhile(ctx, probeOf(f.Run).report)()
	}
	began := time.Now()
	for {
		more := follow && f.stillLive(ctx)
		if err := read(); err != nil || !more {
			return err
		}
		if err := pauseFor(ctx, min(poll+time.Since(began)/20, slowPoll)); err != nil {
			return err
		}
	}
}

// Output copies what a detached run has printed. With follow, it goes on until the run ends.
func (f Follower) Output(ctx context.Context, w io.Writer, follow bool) error {
	file, err := os.Open(f.Run.Path(state.OutputFile))
	if err != nil {
		if answer, _ := f.Run.Answer(); answer != "" { // That is all that a run in the foreground keeps.
			_, err := fmt.Fprintln(w, answer)
			return err
		}
		const hint = "only a run that was started detached or in bulk keeps it"
		return advice.About(advice.Detach, f.Run.Name, fmt.Errorf("run %s has kept no output", f.Run.Name), hint)
	}
	defer file.Close()
	return f.keepReading(ctx, follow, func() error {
		_, err := io.Copy(w, file)
		return err
	})
}

// ServiceOutput copies the end of what a service has printed. With follow, it goes on until the run ends.
func (f Follower) ServiceOutput(ctx context.Context, name string, w io.Writer, follow bool) error {
	if err := f.Run.CheckService(name); err != nil {
		return err
	}
	return f.copyKept(ctx, state.ServiceOutputFile(name), w, follow)
}

// ProcessOutput is [Follower.ServiceOutput] for a process of the spec's start.
func (f Follower) ProcessOutput(ctx context.Context, name string, w io.Writer, follow bool) error {
	if err := f.Run.CheckProcess(name); err != nil {
		return err
	}
	return f.copyKept(ctx, state.ProcessOutputFile(name), w, follow)
}

// ContainerOutput is [Follower.ServiceOutput] for the latest container of a name.
func (f Follower) ContainerOutput(ctx context.Context, name string, w io.Writer, follow bool) error {
	c, err := f.Run.FindContainer(name)
	if err != nil {
		return err
	}
	return f.copyKept(ctx, c.OutputFile(), w, follow)
}

// SetupOutput is [Follower.ServiceOutput] for the steps that added to the run's image.
func (f Follower) SetupOutput(ctx context.Context, w io.Writer, follow bool) error {
	if _, err := os.Stat(f.Run.Path(state.SetupOutputFile)); err != nil {
		return advice.Errorf("only the run that builds an image keeps that output", "run %s has run no setup", f.Run.Name)
	}
	return f.copyKept(ctx, state.SetupOutputFile, w, follow)
}

func (f Follower) copyKept(ctx context.Context, file string, w io.Writer, follow bool) error {
	output := service.Reader{Path: f.Run.Path(file)}
	defer output.Close()
	return f.keepReading(ctx, follow, func() error { return output.Copy(w) })
}

// Log passes each entry of the run's log to use. With follow, it goes on until the run ends.
func (f Follower) Log(ctx context.Context, follow bool, use func(audit.Entry) error) error {
	entries := auditlog.Reader{Path: f.Run.Path(state.LogFile)}
	return f.keepReading(ctx, follow, func() error { return entries.Read(use) })
}

// Attach shows a detached run until it ends, or until the user detaches, which it reports.
func (f Follower) Attach(ctx context.Context, stdio control.Stdio) (detached bool, err error) {
	if _, err := os.Stat(f.Run.Path(state.OutputFile)); err != nil {
		problem := fmt.Errorf("run %s was not started detached, so its output went to its own terminal", f.Run.Name)
		return false, advice.About(advice.Attach, f.Run.Name, problem, "while it is going on, you can start a shell in it")
	}
	if client, err := Connect(ctx, f.Run); err == nil {
		defer client.Close()
		if stdio.Interactive() {
			detached, err = client.Attach(stdio)
			if !errors.Is(err, control.ErrNoConsole) {
				return detached, err
			}
		}
		client.Close() // Output watches the supervisor by itself.
	}
	return false, f.Output(ctx, stdio.Guard(stdio.Out), true)
}

// Wait returns once the run has ended and its changes are recorded.
func (f Follower) Wait(ctx context.Context) error {
	defer meanwhile(ctx, probeOf(f.Run).report)()
	return f.awaitEnd(ctx)
}

func (f Follower) awaitEnd(ctx context.Context) error {
	holding := ctx
	if f.Run.State.Live() { // The probe says more of its supervisor.
		holding = fsutil.WithLockNotices(ctx, nil)
	}
	lock, err := f.Run.Lock(holding)
	if err != nil {
		return err
	}
	lock.Close()
	f.Recover(ctx, f.Run)
	if err := f.Run.Load(); err != nil {
		return fmt.Errorf("run %s failed to start, or was discarded", filepath.Base(f.Run.Dir))
	}
	return nil
}

// Stop asks the run to end, and waits for that. A supervisor that is stuck is continued, or else killed.
func (f Follower) Stop(ctx context.Context) error {
	p := probeOf(f.Run)
	defer meanwhile(ctx, p.unstick)()
	for {
		// A run that is being resumed has a supervisor before its record says so.
		if client, err := control.Connect(ctx, p.dir); err == nil {
			_ = client.Stop() // The run may end first.
			client.Close()
			break
		}
		if !f.stillLive(ctx) {
			break
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return f.awaitEnd(ctx)
}
