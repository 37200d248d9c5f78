package supervise

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// This file is the supervisor's end of the way to a run that is going on. Package live is the other.

const usualTerm = inside.UsualTerm

// term returns the command's TERM, or "" without a terminal. The guest puts the user's own in its place, if the image describes that.
func (r *run) term() string {
	stdio := r.wiring.Stdio
	switch {
	case r.job.Detached && r.job.Console == nil:
		return ""
	case r.job.Detached:
		return usualTerm
	case !stdio.Interactive():
		return ""
	case stdio.Own != nil && os.Getenv("TERM") == "dumb":
		return "dumb"
	}
	return usualTerm
}

// knowsTerminal reports whether this process's variables describe the terminal that will show the command.
// A detached command's variables cannot change when one attaches, so the one that started it is the best guess.
func (r *run) knowsTerminal() bool {
	if r.job.Detached {
		return r.job.Console != nil && os.Getenv("TERM") != "dumb"
	}
	return r.term() != "" && r.wiring.Stdio.Own != nil
}

// abilities returns what a command is told of the user's terminal. A TERM that the spec sets stays.
func abilities(spec artifact.Run, offered []string) []string {
	return slices.DeleteFunc(offered, func(e string) bool { return strings.HasPrefix(e, "TERM=") && spec.Env["TERM"] != "" })
}

// connectStdio gives a detached run streams of its own.
func (r *run) connectStdio() error {
	if !r.job.Detached {
		return nil
	}
	out, err := os.OpenFile(r.record.Path(state.OutputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	r.closeLater(out)
	transcript := &terminal.Transcript{To: out}
	if r.job.Console == nil {
		r.wiring.Stdio = sandbox.Stdio{In: strings.NewReader(""), Out: transcript, Err: transcript}
		return nil
	}
	r.console = terminal.NewConsole(*r.job.Console, transcript)
	r.onClose(r.console.Close)
	// The console keeps every byte. Whoever shows it on a terminal guards that one's clipboard.
	r.wiring.Stdio = sandbox.Stdio{In: r.console, Out: r.console, Err: transcript, Window: r.console, Clipboard: true}
	return nil
}

// listen opens the run's control socket.
func (r *run) listen(ctx context.Context) error {
	server, err := r.serveControl(ctx)
	if err != nil {
		return err
	}
	r.closeLater(server)
	return nil
}

func (r *run) serveControl(ctx context.Context) (io.Closer, error) {
	checkpoint := func() error { return r.checkpoint(context.WithoutCancel(ctx)) }
	keep := func() error { return r.keepCheckpoint(context.WithoutCancel(ctx)) }
	count := func() error { return r.countChanges(context.WithoutCancel(ctx)) }
	return control.Listen(r.record.Dir, controlled{run: r, checkpoint: checkpoint, keep: keep, count: count})
}

// controlled is a run as its control socket sees it.
type controlled struct {
	run                     *run
	checkpoint, keep, count func() error
}

func (c controlled) Checkpoint() error                  { return c.checkpoint() }
func (c controlled) KeepCheckpoint() error              { return c.keep() }
func (c controlled) CountChanges() error                { return c.count() }
func (c controlled) Stop()                              { c.run.stop() }
func (c controlled) Console() *terminal.Console         { return c.run.console }
func (c controlled) Dial(port uint16) (net.Conn, error) { return c.run.main.dial(port) }

func (c controlled) Exec(e control.Exec) (ssh.Channel, <-chan *ssh.Request, error) {
	if e.Service != "" {
		return c.run.execInService(e)
	}
	if e.Root {
		return c.run.execAsRoot(e)
	}
	return c.run.main.exec(e, c.run.term() != "")
}

// checkpoint records the changes so far.
func (r *run) checkpoint(ctx context.Context) error {
	return r.whileRunning(ctx, func(t *trackedTree) error { return t.Checkpoint(ctx) })
}

// whileRunning calls record for each tree, with its files as they are now, unless the command is not running.
func (r *run) whileRunning(ctx context.Context, record func(*trackedTree) error) error {
	r.recording.Lock()
	defer r.recording.Unlock()
	g := r.main.guest.Load()
	if g == nil || r.isDeleted() {
		return control.ErrNotRunning
	}
	defer debug.Stage(ctx, "checkpoint")()
	return r.main.streams.transferAnd(ctx, g.Files, false, func() error {
		var errs []error
		for _, t := range r.trees {
			errs = append(errs, record(t))
		}
		if files, at := r.trees[0].Counted(); !at.IsZero() {
			r.turns.tracker.SetFiles(files, at)
		}
		return errors.Join(errs...)
	})
}
