package sandbox

import (
	"io"
	"os"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// A Window is a terminal that is not the process's own.
type Window interface {
	Size() channel.Size
	// Resized gets a value after the size has changed.
	Resized() <-chan struct{}
}

// Stdio is where a command's input comes from and where its output goes.
type Stdio struct {
	In       io.Reader
	Out, Err io.Writer
	// Window, if set, gives the command a terminal. All of its output then goes to Out.
	Window Window
	// Own, if set, takes the place of the other streams.
	Own *terminal.Files
	// Clipboard lets the output use a terminal's clipboard.
	Clipboard bool
	// WatchOut and WatchErr, if set, return the writer through which that stream goes.
	WatchOut, WatchErr func(io.Writer) io.Writer
	// Copy, if set, gets the standard output too. It must not fail.
	Copy io.Writer
}

// outputs returns the writers for a command's two streams, which end up in out and errs.
func (s Stdio) outputs(out, errs io.Writer) (io.Writer, io.Writer) {
	out = s.guard(out)
	errs = s.guard(errs)
	if s.WatchOut != nil {
		out = s.WatchOut(out)
	}
	if s.WatchErr != nil {
		errs = s.WatchErr(errs)
	}
	if s.Copy != nil {
		out = io.MultiWriter(s.Copy, out)
	}
	return out, errs
}

// Interactive reports whether the command gets a terminal.
func (s Stdio) Interactive() bool {
	return s.Window != nil || s.Own != nil && s.Own.Interactive()
}

// guard returns the writer for a command's output to w. If w is a terminal, that keeps the output from its clipboard.
func (s Stdio) guard(w io.Writer) io.Writer {
	_, isFile := w.(*os.File)
	switch {
	case s.Clipboard:
		return w
	case s.Window != nil && !isFile:
		return terminal.FilterClipboard(w)
	}
	return terminal.GuardClipboard(w)
}
