package runner

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// This file is the supervisor's end of the way to a run that is going on. The other is in live.go.

// listen opens the run's control socket, and its own streams if it is to have any.
func (s *supervisor) listen() error {
	if s.job.Apart != "" {
		out, err := os.OpenFile(s.path(outputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		s.onClose(func() { out.Close() })
		transcript := &terminal.Transcript{To: out}
		s.work.Stdio = sandbox.Stdio{In: strings.NewReader(""), Out: transcript, Err: transcript}
		if s.job.Apart == OnConsole {
			var size channel.Size
			size.Columns, size.Rows = terminal.Size(s.job.Stdin)
			s.console = terminal.NewConsole(size, transcript)
			s.onClose(s.console.Close)
			// What is shown of it is filtered where it is shown.
			s.work.Stdio = sandbox.Stdio{In: s.console, Out: s.console, Err: transcript, Window: s.console, Clipboard: true}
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

var errNotRunning = control.ErrNotRunning

func (c controlled) Stop()                      { c.s.stop() }
func (c controlled) Console() *terminal.Console { return c.s.console }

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
	p.Command, p.Terminal = e.Command, e.Terminal
	p.Dir = c.s.launch.Root.Path(path.Join(inside.Workspace, e.Dir))
	p.Beside, p.Again = true, true
	if p.Terminal != nil && c.s.term() == "" {
		p.Env = append(slices.Clone(p.Env), "TERM="+usualTerm)
	}
	return g.Open(channel.Start{Process: p})
}

func (c controlled) Checkpoint() error {
	c.s.recording.Lock()
	defer c.s.recording.Unlock()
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
