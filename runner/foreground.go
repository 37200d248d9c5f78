package runner

import (
	"context"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/signals"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/supervise"
)

// Run runs a job to its end and records its changes. The command's status is in
// the run's Info. An error is agentspec's own failure; if it comes with a run,
// the command had begun, and the run holds what it did.
//
// ctx cancels the preparations. Once the command has begun, this process's signals go to it.
// A program that must keep its signals and its terminal uses [Runner.Start].
func (r *Runner) Run(ctx context.Context, job Job) (*Run, error) {
	ctx = r.logged(ctx)
	s, accepted, err := r.accept(job)
	if err != nil {
		return nil, err
	}
	files, err := job.files()
	if err != nil {
		return nil, err
	}
	admitted, err := s.Admit(ctx, accepted)
	if err != nil {
		return nil, err
	}
	wiring := supervise.Wiring{
		Stdio:   sandbox.Stdio{Own: &files, Clipboard: r.clipboard},
		Signals: catchSignals,
		Interruptible: func(ctx context.Context) (context.Context, context.CancelFunc) {
			return signal.NotifyContext(ctx, unix.SIGINT, unix.SIGTERM)
		},
	}
	if job.Started != nil {
		wiring.Started = func(info state.Info) { job.Started(infoOf(info)) }
	}
	stored, err := admitted.Run(ctx, wiring)
	return r.wrap(stored), publicError(err)
}

// While it is caught, a write to a closed pipe is an error and not the end of the process.
var catchSIGPIPE = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) })

// catchSignals takes those of the process's signals that go to a command, until release.
func catchSignals() (caught <-chan os.Signal, release func()) {
	c := make(chan os.Signal, 8)
	signals.Notify(c, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGWINCH)
	catchSIGPIPE()
	return c, func() { signal.Stop(c) }
}
