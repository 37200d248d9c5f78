package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// This file is both ends of the way to a run that is going on.

// An Apart says where the output goes of a run that has none of the caller's streams.
type Apart string

// The ways. In both, [Run.Output] gives the output later.
const (
	OnConsole Apart = "console" // a terminal of its own, to which one can attach
	ToFile    Apart = "file"
)

// listen opens the run's control socket, and its own streams if it is to have any.
func (s *supervisor) listen() error {
	if s.job.Apart != "" {
		out, err := os.OpenFile(s.path(outputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		null, err := os.Open(os.DevNull)
		s.onClose(func() { out.Close(); null.Close() })
		if err != nil {
			return err
		}
		if s.work.Stdio = (sandbox.Stdio{In: null, Out: null, Err: null, Both: &terminal.Transcript{To: out}}); s.job.Apart == OnConsole {
			var size channel.Size
			size.Columns, size.Rows = terminal.Size(s.job.Stdin)
			s.work.Stdio.Console = terminal.NewConsole(size, s.work.Stdio.Both)
			s.onClose(s.work.Stdio.Console.Close)
		}
	}
	server, err := control.Listen(s.Run.dir, controlled{s})
	if err == nil {
		s.onClose(func() { server.Close() })
	}
	return err
}

// controlled is a supervisor as its control socket sees it.
type controlled struct{ s *supervisor }

var errNotRunning = errors.New("its command is not running")

func (c controlled) Stop()                      { c.s.stop() }
func (c controlled) Console() *terminal.Console { return c.s.work.Stdio.Console }

func (c controlled) Dial(port uint16) (*channel.Stream, error) {
	if g := c.s.guest.Load(); g != nil {
		return g.Dial(port)
	}
	return nil, errNotRunning
}

func (c controlled) Exec(e control.Exec) (ssh.Channel, <-chan *ssh.Request, error) {
	g := c.s.guest.Load()
	if g == nil {
		return nil, nil, errNotRunning
	}
	p := c.s.work.Start.Process
	p.Command, p.Dir, p.Terminal, p.Beside, p.Again = e.Command, c.s.launch.Root.Path(path.Join(inside.Workspace, e.Dir)), e.Terminal, true, true
	if p.Terminal != nil && c.s.term() == "" {
		p.Env = append(slices.Clone(p.Env), "TERM=xterm-256color")
	}
	return g.Open(channel.Start{Process: p})
}

func (c controlled) Checkpoint() error {
	g, ctx := c.s.guest.Load(), context.Background()
	if g == nil {
		return errNotRunning
	}
	return c.s.streams.checkpointAnd(ctx, g.Files, false, func() error {
		var errs []error
		for _, run := range c.s.family() {
			errs = append(errs, run.edit(ctx, func() error {
				if !run.live() {
					return errNotRunning
				}
				run.record.Shown = time.Now()
				return run.recordChanges(ctx, true)
			}))
		}
		return errors.Join(errs...)
	})
}

func (run *Run) connect(ctx context.Context) (control.Client, error) {
	if !run.live() {
		return control.Client{}, advice.Errorf("go on with it:  agentspec run --resume "+run.owner().record.Name, "run %s has ended", run.record.Name)
	}
	c, err := control.Connect(ctx, run.owner().dir)
	if err != nil {
		return c, advice.Errorf("try again in a moment", "run %s is starting or ending", run.record.Name)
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
	if refusal, ok := errors.AsType[control.Refusal](err); ok && !strings.Contains(string(refusal), errNotRunning.Error()) {
		return false, fmt.Errorf("cannot record the changes of run %s so far: %w", run.record.Name, err)
	}
	return err == nil, run.load()
}

// Streams are a command's standard input, output and error.
type Streams struct{ In, Out, Err *os.File }

func (s Streams) stdio() sandbox.Stdio { return sandbox.Stdio{In: s.In, Out: s.Out, Err: s.Err} }

// Exec runs a command beside the run's own, with the same access, and returns its status. With no command it runs a shell.
// dir is relative to the workspace. Once it has begun, this process's interrupts go to it.
func (run *Run) Exec(ctx context.Context, command []string, dir string, streams Streams) (int, error) {
	c, err := run.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if len(command) == 0 {
		command = []string{inside.Guest, "shell"}
	}
	return c.Exec(control.Exec{Command: command, Dir: dir}, streams.stdio())
}

// Attach shows a run that was started apart until it ends, or until the user detaches, which it reports.
// Without a terminal on both sides, it gives the output from the start.
func (run *Run) Attach(ctx context.Context, streams Streams) (detached bool, err error) {
	if _, err := os.Stat(run.path(outputFile)); err != nil {
		return false, advice.Errorf("agentspec exec "+run.record.Name+"  gives a shell in one that is going on", "run %s was not started with -d, so its output went to its own terminal", run.record.Name)
	}
	if c, err := run.connect(ctx); err == nil {
		defer c.Close()
		if streams.stdio().Interactive() {
			if detached, err = c.Attach(streams.stdio()); !errors.Is(err, control.ErrNoConsole) {
				return detached, err
			}
		}
	}
	return false, run.Output(ctx, streams.Out, true)
}

// Output copies what a run that was started apart has printed. With follow, it goes on until the run ends.
func (run *Run) Output(ctx context.Context, w io.Writer, follow bool) error {
	f, err := os.Open(run.path(outputFile))
	if err != nil {
		return advice.Errorf("only a run that was started with -d or in bulk keeps it", "run %s has kept no output", run.record.Name)
	}
	defer f.Close()
	for {
		more := follow && run.stillLive(ctx)
		if _, err := io.Copy(w, f); err != nil || !more {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (run *Run) stillLive(ctx context.Context) bool {
	Recover(ctx, run.runner.notify) // its runner may have been killed
	return run.load() == nil && run.live()
}

// Wait returns once the run has ended and its changes are recorded.
func (run *Run) Wait(ctx context.Context) error {
	l, err := lock(ctx, run.path(lockFile))
	if err != nil {
		return err
	}
	l.Close()
	Recover(ctx, run.runner.notify)
	if err := run.load(); err != nil {
		return fmt.Errorf("run %s failed to start, or was discarded", filepath.Base(run.dir))
	}
	return nil
}

// Stop ends the run as SIGTERM to its runner would, and waits for that.
func (run *Run) Stop(ctx context.Context) error {
	for run.stillLive(ctx) {
		if c, err := run.connect(ctx); err == nil {
			_, _ = c.Stop(), c.Close() // it may end first
			break
		}
		if time.Sleep(50 * time.Millisecond); ctx.Err() != nil {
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
