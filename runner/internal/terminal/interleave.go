package terminal

import (
	"io"
	"strings"
	"sync"
	"time"
)

const (
	maxHeldLines   = 32
	lastInsertWait = time.Second
)

// An Interleaver puts agentspec's own output between that of a command, where it does no harm: never within an escape
// sequence or a character, and a line only where a line begins. Until there is such a place, it holds that output back.
type Interleaver struct {
	to io.Writer

	writing sync.Mutex // is held for each write, of the command's too
	streams []*stream

	holding sync.Mutex // is never held during a write
	alert   string
	lines   []string
	closed  bool
}

// NewInterleaver returns one that writes its own output to w. It must be closed.
func NewInterleaver(w io.Writer) *Interleaver { return &Interleaver{to: w} }

// Watch returns the writer through which one of the command's streams must go, if it ends up where the Interleaver's does.
func (in *Interleaver) Watch(w io.Writer) io.Writer {
	in.writing.Lock()
	defer in.writing.Unlock()
	s := &stream{owner: in, to: w}
	in.streams = append(in.streams, s)
	return s
}

// Alert has the terminal ring and show a notification, which draws nothing. It replaces one that is still held back.
// The text must have no control character, and must not start with a digit. It does not wait.
func (in *Interleaver) Alert(text string) {
	in.holding.Lock()
	defer in.holding.Unlock()
	if in.alert == "" {
		go in.flush()
	}
	in.alert = "\x1b]9;" + text + "\x1b\\\a"
}

// Line writes a line, which must have its end. It does not wait, and drops the line if too many are held back.
func (in *Interleaver) Line(line string) {
	in.holding.Lock()
	defer in.holding.Unlock()
	if len(in.lines) < maxHeldLines {
		in.lines = append(in.lines, line)
		go in.flush()
	}
}

// Close writes what it can of that which is held back, and drops the rest. It gives up on a terminal that takes no output.
func (in *Interleaver) Close() {
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		in.flush()
	}()
	select {
	case <-flushed:
	case <-time.After(lastInsertWait):
	}
	in.holding.Lock()
	defer in.holding.Unlock()
	in.closed = true
}

func (in *Interleaver) flush() {
	in.writing.Lock()
	defer in.writing.Unlock()
	in.write(in.takeDue())
}

func (in *Interleaver) write(own string) {
	if own != "" {
		_, _ = io.WriteString(in.to, own) // The run goes on without it.
	}
}

func (in *Interleaver) holdsAny() bool {
	in.holding.Lock()
	defer in.holding.Unlock()
	return in.alert != "" || len(in.lines) > 0
}

// takeDue returns what is held back and can be written now. The caller holds the lock for writing.
func (in *Interleaver) takeDue() string {
	midLine := false
	for _, s := range in.streams {
		if !s.at.between() {
			return ""
		}
		midLine = midLine || s.at.midLine
	}
	in.holding.Lock()
	defer in.holding.Unlock()
	if in.closed {
		return ""
	}
	due := in.alert
	in.alert = ""
	if !midLine {
		due += strings.Join(in.lines, "")
		in.lines = nil
	}
	return due
}

// A stream is one of the command's outputs.
type stream struct {
	owner *Interleaver
	to    io.Writer
	at    position
}

func (s *stream) Write(p []byte) (int, error) {
	s.owner.writing.Lock()
	defer s.owner.writing.Unlock()
	holds := s.owner.holdsAny()
	written := 0
	for i, b := range p {
		// Every write of a flood may end within a sequence, so a place is also sought within the write.
		// It lies before an ASCII character, which cannot combine with the one before it.
		if holds && b < 0x80 && s.at.between() {
			if due := s.owner.takeDue(); due != "" {
				if _, err := s.to.Write(p[written:i]); err != nil {
					return written, err
				}
				written = i
				s.owner.write(due)
				holds = s.owner.holdsAny()
			}
		}
		s.at.advance(b)
	}
	if _, err := s.to.Write(p[written:]); err != nil {
		return written, err
	}
	s.owner.write(s.owner.takeDue())
	return len(p), nil
}
