package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/supervise"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// Streams are the input and output of a session's command. A nil In is empty, and a nil Out or Err discards.
type Streams struct {
	// In is read until it ends or the command does. A Read that is blocked by then is left to return by itself.
	In io.Reader
	// Out and Err may be the same writer. No write to either begins after [Session.Wait] has returned.
	Out, Err io.Writer
	// Terminal, unless it is nil, gives the command a terminal of that size. All of its output then goes to Out.
	Terminal *Size
}

// A Size is that of a terminal, in characters. Each side is from 1 to 65535.
type Size struct{ Rows, Columns int }

func (s Size) forGuest() (channel.Size, error) {
	const maxSide = 1<<16 - 1
	if min(s.Rows, s.Columns) < 1 || max(s.Rows, s.Columns) > maxSide {
		return channel.Size{}, fmt.Errorf("a terminal cannot have %d rows and %d columns", s.Rows, s.Columns)
	}
	return channel.Size{Rows: uint32(s.Rows), Columns: uint32(s.Columns)}, nil
}

// A Session is a run that this process supervises. Several goroutines may use it at once.
type Session struct {
	stop    func()
	stopped chan struct{}
	signals chan os.Signal
	window  *terminal.Window // nil without a terminal
	queue   *eventQueue
	started atomic.Pointer[Info]

	done chan struct{}
	run  *Run // with err, it is set before done is closed
	err  error
}

// Start begins a job without waiting for its sandbox. It fails for a job that is refused out of hand, such as
// for a mount that no sandbox may have. Any later failure, of the preparations too, comes from [Session.Wait].
//
// When ctx ends, the session is stopped as by [Session.Stop]. It takes none of the process's signals or streams, and
// any number of sessions can run at once.
//
// The command has streams, and not the job's files; Job.Stderr only shows progress. With Job.Apart it has neither.
func (r *Runner) Start(ctx context.Context, job Job, streams Streams) (*Session, error) {
	ctx = r.logged(ctx)
	supervisor, accepted, err := r.accept(job)
	if err != nil {
		return nil, err
	}
	s := &Session{
		stopped: make(chan struct{}),
		signals: make(chan os.Signal, 8),
		queue:   newEventQueue(),
		done:    make(chan struct{}),
	}
	s.stop = sync.OnceFunc(func() { close(s.stopped) })
	if streams.Terminal != nil {
		size, err := streams.Terminal.forGuest()
		if err != nil {
			return nil, err
		}
		switch job.Apart {
		case OnConsole:
			accepted.Console = &size
		case "":
			s.window = terminal.NewWindow(size)
		}
	}
	tell := supervisor.Workspace.Tell
	supervisor.Workspace.Notify = func(message string) {
		s.queue.send(Notice{message})
		tell(message)
	}
	admitted, err := supervisor.Admit(ctx, accepted)
	if err != nil {
		return nil, err
	}

	wiring := s.wiring(job.Started)
	wiring.Stdio.In = cmp.Or[io.Reader](streams.In, strings.NewReader(""))
	wiring.Stdio.Clipboard = r.clipboard
	var closeGates func()
	wiring.Stdio.Out, wiring.Stdio.Err, closeGates = sandbox.GateOutput(streams.Out, streams.Err)
	unwatch := context.AfterFunc(ctx, s.stop)
	go func() {
		stored, err := admitted.Run(ctx, wiring)
		cancelled := !unwatch()
		if cancelled && !errors.Is(err, context.Cause(ctx)) {
			err = errors.Join(err, context.Cause(ctx))
		}
		closeGates()
		s.end(r.wrap(stored), publicError(err))
	}()
	return s, nil
}

// wiring leads a run's signals and events through the session. started may be nil.
func (s *Session) wiring(started func(Info)) supervise.Wiring {
	w := supervise.Wiring{
		Stop:    s.stopped,
		Signals: func() (<-chan os.Signal, func()) { return s.signals, func() {} },
		Stage:   func(name string) { s.queue.send(Stage{name}) },
		Request: func(e audit.Entry) { s.queue.send(Request{e}) },
		Started: func(stored state.Info) {
			info := infoOf(stored)
			s.started.Store(&info)
			s.queue.send(Started{info})
			if started != nil {
				started(info)
			}
		},
	}
	if s.window != nil {
		w.Stdio.Window = s.window
	}
	return w
}

func (s *Session) end(run *Run, err error) {
	s.run = run
	s.err = err
	if run != nil {
		s.queue.send(Ended{run.Info()})
	}
	s.queue.close()
	close(s.done)
}

// Wait returns once the sandbox is gone and its changes are recorded. The command's status is in the run's Info.
//
// An error is agentspec's own failure, or the cause of the context if that ended the session. If it comes with
// a run, the command had begun, and the run holds what it did. Every call returns the same.
func (s *Session) Wait() (*Run, error) {
	<-s.done
	return s.run, s.err
}

// Stop cancels the preparations, or sends SIGTERM to the command and ends the sandbox a few seconds later.
// The changes are still recorded. It does not wait.
func (s *Session) Stop() { s.stop() }

// Signal sends a signal to the command. It fails with a [*NotRunningError] before the command has begun and after the
// session has ended. After SIGTERM, SIGHUP or SIGQUIT the command has a few seconds to end, and a second SIGINT within
// one second ends it at once.
func (s *Session) Signal(sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if !ok || unix.SignalName(number) == "" {
		return fmt.Errorf("the signal %v cannot be sent to a sandbox", sig)
	}
	info := s.started.Load()
	if info == nil || s.ended() {
		return s.notRunning()
	}
	select {
	case s.signals <- number:
		return nil
	default:
		return advice.Errorf("try again in a moment", "run %s has not taken the earlier signals yet", info.Name)
	}
}

// Resize gives the command's terminal a new size. It fails for a session without Streams.Terminal,
// and with a [*NotRunningError] for one that has ended.
func (s *Session) Resize(size Size) error {
	if s.window == nil {
		return errors.New("the session has no terminal")
	}
	if s.ended() {
		return s.notRunning()
	}
	converted, err := size.forGuest()
	if err != nil {
		return err
	}
	s.window.Resize(converted)
	return nil
}

// Events returns the session's one channel of events, which is closed when the session ends. It need not be read.
// If 1024 events are unread, further ones are counted in a [Dropped], except for [Started] and [Ended].
func (s *Session) Events() <-chan Event { return s.queue.events }

func (s *Session) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func (s *Session) notRunning() error {
	e := &NotRunningError{Ended: s.ended()}
	if info := s.started.Load(); info != nil {
		e.Name = info.Name
	}
	if e.Ended {
		e.failure = advice.Errorf("start another", "the session has ended")
	} else {
		e.failure = advice.Errorf("wait until it has started", "the session's command has not begun")
	}
	return e
}
