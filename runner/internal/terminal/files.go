package terminal

import (
	"io"
	"os"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// Files are standard streams of this process, which may be its terminal.
type Files struct{ In, Out, Err *os.File }

// Interactive reports whether a command that has these streams gets a terminal.
func (f Files) Interactive() bool { return Is(f.In) && Is(f.Out) && !InBackground(f.In) }

// ShareOutput reports whether Out and Err lead to the same terminal, pipe or file.
func (f Files) ShareOutput() bool {
	out, outErr := f.Out.Stat()
	errs, errsErr := f.Err.Stat()
	return Is(f.Out) && Is(f.Err) || outErr == nil && errsErr == nil && os.SameFile(out, errs)
}

// Input returns In, or an empty reader if reading In would stop this process.
func (f Files) Input() io.Reader {
	if InBackground(f.In) {
		return strings.NewReader("")
	}
	return f.In
}

// Size returns the size of the terminal that Out is.
func (f Files) Size() channel.Size {
	columns, rows := Size(f.Out)
	return channel.Size{Columns: columns, Rows: rows}
}

// FilterClipboard is [GuardClipboard] for a writer that is known to lead to a terminal.
func FilterClipboard(w io.Writer) io.Writer { return &clipboardFilter{to: w} }

// A Window holds the size of a terminal that lies outside this process.
type Window struct {
	resized chan struct{}

	mu   sync.Mutex
	size channel.Size
}

// NewWindow returns a Window of that size.
func NewWindow(size channel.Size) *Window {
	return &Window{size: size, resized: make(chan struct{}, 1)}
}

// Size returns the present size.
func (w *Window) Size() channel.Size {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size
}

// Resized gets a value after the size has been set.
func (w *Window) Resized() <-chan struct{} { return w.resized }

// Resize sets the size.
func (w *Window) Resize(size channel.Size) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.size = size
	select {
	case w.resized <- struct{}{}:
	default:
	}
}
