package terminal

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/charmbracelet/x/vt"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/chanio"
)

const (
	scrollback = 1000 // lines
	maxSide    = 1000
	backlog    = 4096 // writes that a viewer may fall behind by
)

// A Console is the terminal of a command that no one need be watching. It keeps the
// screen for whoever attaches, and while no one has, it answers the command's queries itself.
type Console struct {
	keys    chan []byte
	typed   chanio.Reader // It reads keys.
	resized chan struct{}
	ended   chan struct{}

	mu         sync.Mutex
	size       channel.Size
	screen     screen
	emulator   *vt.Emulator
	unseen     unseen
	viewers    map[chan []byte]bool
	watched    atomic.Bool
	transcript io.Writer
	closed     bool
}

// NewConsole returns one that also copies the output to transcript. It must be closed.
func NewConsole(size channel.Size, transcript io.Writer) *Console {
	c := &Console{
		keys: make(chan []byte, backlog), resized: make(chan struct{}, 1), ended: make(chan struct{}),
		viewers: map[chan []byte]bool{}, transcript: transcript, size: size,
	}
	c.typed = chanio.Reader{Chunks: c.keys, Ended: c.ended}
	c.newEmulator()
	return c
}

func (c *Console) newEmulator() {
	e := vt.NewEmulator(int(c.size.Columns), int(c.size.Rows))
	e.SetScrollbackSize(scrollback)
	c.emulator = e
	go func() {
		for {
			answer := make([]byte, 256)
			n, err := e.Read(answer)
			if err != nil {
				return
			}
			if !c.watched.Load() && len(c.keys) < backlog/2 {
				c.keys <- answer[:n]
			}
		}
	}()
}

func (c *Console) endEmulator() {
	if pipe, ok := c.emulator.InputPipe().(io.Closer); ok {
		pipe.Close()
	}
}

// emulate first brings the emulator up to date. It survives the emulator: the output is hostile, and the run's work depends on this process.
func (c *Console) emulate(use func()) {
	defer func() {
		if recover() != nil {
			c.endEmulator()
			c.newEmulator()
		}
	}()
	_, _ = c.emulator.Write(hugeCount.ReplaceAll(c.unseen.take(), nil))
	use()
}

// Read returns keys, until the Console is closed.
func (c *Console) Read(p []byte) (int, error) { return c.typed.Read(p) }

// hugeCount finds a repetition or the like that would keep the emulator busy for minutes.
var hugeCount = regexp.MustCompile(`\x1b\[[0-9;]*[0-9]{5,}[0-9;]*[@-ILMPSTXZb]`)

// Write takes the command's output.
func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.transcript.Write(p)
	c.screen.observe(p)
	if !c.unseen.add(p, scrollback+2*int(c.size.Rows)) {
		c.emulate(func() {})
	}
	for viewer := range c.viewers {
		if len(viewer) == backlog { // it skips to the present, so that the command need not wait
			for len(viewer) > 0 {
				select {
				case <-viewer:
				default:
				}
			}
			viewer <- c.redraw()
		} else {
			viewer <- slices.Clone(p)
		}
	}
	return len(p), nil
}

// Size returns the present one.
func (c *Console) Size() channel.Size {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size
}

// Resized gets a value after the size has been set.
func (c *Console) Resized() <-chan struct{} { return c.resized }

// Resize sets the size.
func (c *Console) Resize(size channel.Size) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.size = channel.Size{Columns: min(max(size.Columns, 1), maxSide), Rows: min(max(size.Rows, 1), maxSide)}
	c.emulate(func() {
		over := c.emulator.CursorPosition().Y + 1 - int(c.size.Rows)
		if over > 0 && !c.emulator.IsAltScreen() { // The last lines are the ones to keep.
			_, _ = fmt.Fprintf(c.emulator, "\x1b[%dS\x1b[%[1]dA", over)
		}
		c.emulator.Resize(int(c.size.Columns), int(c.size.Rows))
	})
	select {
	case c.resized <- struct{}{}:
	default:
	}
}

type keyWriter struct{ *Console }

func (w keyWriter) Write(p []byte) (int, error) {
	w.keys <- slices.Clone(p)
	return len(p), nil
}

// Keys returns where a viewer's keys go.
func (c *Console) Keys() io.Writer { return keyWriter{c} }

type viewerWriter struct{ *Console }

func (w viewerWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for viewer := range w.viewers {
		if len(viewer) < backlog {
			viewer <- slices.Clone(p)
		}
	}
	return len(p), nil
}

// Viewers returns a writer to whoever is attached, for what is no part of the screen or of the transcript.
func (c *Console) Viewers() io.Writer { return viewerWriter{c} }

// Attach returns what restores the screen on a terminal of some size, and then all output
// until leave is called or the Console is closed.
func (c *Console) Attach(size channel.Size) (shown <-chan []byte, leave func()) {
	c.Resize(size)
	c.mu.Lock()
	defer c.mu.Unlock()
	viewer := make(chan []byte, backlog)
	viewer <- c.redraw()
	c.viewers[viewer] = true
	c.watched.Store(true)
	if c.closed {
		c.drop(viewer)
	}
	return viewer, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.drop(viewer)
	}
}

func (c *Console) drop(viewer chan []byte) {
	if c.viewers[viewer] {
		close(viewer)
		delete(c.viewers, viewer)
	}
	c.watched.Store(len(c.viewers) > 0)
}

func (c *Console) redraw() []byte {
	var b bytes.Buffer
	b.WriteString(c.screen.restore() + "\x1b[m\x1b[H\x1b[2J")
	c.emulate(func() {
		for i := 0; i < c.emulator.ScrollbackLen() && !c.emulator.IsAltScreen(); i++ {
			b.WriteString(c.emulator.Scrollback().Line(i).Render() + "\x1b[m\r\n")
		}
		at := c.emulator.CursorPosition()
		fmt.Fprintf(&b, "%s\x1b[m\x1b[%d;%dH", strings.ReplaceAll(c.emulator.Render(), "\n", "\r\n"), at.Y+1, at.X+1)
	})
	return b.Bytes()
}

// Close ends what viewers are shown.
func (c *Console) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	close(c.ended)
	for viewer := range c.viewers {
		c.drop(viewer)
	}
	c.endEmulator()
}

// detachKey is Ctrl-], also as the kitty protocol and xterm's modifyOtherKeys spell it.
var detachKey = regexp.MustCompile(`\x1d|\x1b\[93;5(:1)?u|\x1b\[27;5;93~`)

// UntilDetach passes keys on up to the one that detaches.
func UntilDetach(keys io.Reader, detach func()) io.Reader { return detacher{keys, detach} }

type detacher struct {
	keys   io.Reader
	detach func()
}

func (d detacher) Read(p []byte) (int, error) {
	n, err := d.keys.Read(p)
	if detachKey.Match(p[:n]) {
		d.detach()
		return 0, io.EOF
	}
	return n, err
}
