// Package terminal lends the user's terminal to a sandbox and takes it back in working order.
package terminal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Is reports whether f is a terminal.
func Is(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// InBackground reports whether f is a terminal that reading or changing would stop this process for.
func InBackground(f *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != unix.Getpgrp()
}

// A Terminal is in raw mode until it is closed.
type Terminal struct {
	in, out *os.File
	saved   *term.State
	wake    [2]*os.File // closing the second ends a Read

	reading sync.Mutex
	writing sync.Mutex
	screen  screen
}

// Open puts the terminal into raw mode.
func Open(in, out *os.File) (*Terminal, error) {
	t := &Terminal{in: in, out: out}
	var err error
	if t.wake[0], t.wake[1], err = os.Pipe(); err != nil {
		return nil, err
	}
	t.saved, err = term.MakeRaw(int(in.Fd()))
	return t, err
}

// Size returns the columns and rows of the terminal f, or 80 by 24 if it does not say.
func Size(f *os.File) (columns, rows uint32) {
	w, h, err := term.GetSize(int(f.Fd()))
	if err != nil || w == 0 || h == 0 {
		return 80, 24
	}
	return uint32(w), uint32(h)
}

// readable waits for input for at most timeout milliseconds, or for ever if it is negative.
func readable(timeout int, files ...*os.File) bool {
	fds := make([]unix.PollFd, len(files))
	for i, f := range files {
		fds[i] = unix.PollFd{Fd: int32(f.Fd()), Events: unix.POLLIN}
	}
	for {
		if _, err := unix.Poll(fds, timeout); !errors.Is(err, unix.EINTR) {
			return err == nil && fds[0].Revents != 0 && (len(fds) == 1 || fds[1].Revents == 0)
		}
	}
}

// Read returns keys as they come. After Close it takes no more from the shell.
func (t *Terminal) Read(p []byte) (int, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	if !readable(-1, t.in, t.wake[0]) {
		return 0, io.EOF
	}
	return t.in.Read(p)
}

// Write passes p on unchanged, and notes the modes that it sets.
func (t *Terminal) Write(p []byte) (int, error) {
	t.writing.Lock()
	t.screen.observe(p)
	t.writing.Unlock()
	return t.out.Write(p)
}

// Close undoes the modes that the command left set, and restores the terminal.
func (t *Terminal) Close() error {
	t.wake[1].Close()
	t.reading.Lock()
	defer t.reading.Unlock()
	t.writing.Lock()
	defer t.writing.Unlock()
	_, _ = t.out.WriteString(t.screen.reset())
	if t.screen.queried {
		t.drainReplies()
	}
	return term.Restore(int(t.in.Fd()), t.saved)
}

// drainReplies keeps the answer to a command's last query from being typed into
// the shell. A terminal answers in order, so all before the answer to one more query is stale.
func (t *Terminal) drainReplies() {
	const statusQuery, statusReply, patience = "\x1b[5n", "\x1b[0n", 500 * time.Millisecond
	_, _ = t.out.WriteString(statusQuery)
	var got []byte
	for end := time.Now().Add(patience); !bytes.HasSuffix(got, []byte(statusReply)); {
		var b [1]byte
		if left := time.Until(end); left <= 0 || !readable(int(left.Milliseconds()), t.in) {
			return
		}
		if _, err := t.in.Read(b[:]); err != nil {
			return
		}
		got = append(got, b[0])
	}
}
