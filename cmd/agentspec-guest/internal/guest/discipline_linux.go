package guest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// A discipline does for a terminal what gVisor's leaves undone. Few releases signal a change
// of size, and older ones neither turn Ctrl-C into a signal, edit a line nor end the input.
type discipline struct {
	master, slave *os.File
	echo          io.Writer
	ended         [2]*os.File // a pipe, closed once the command's processes are gone
	guestLeads    bool
	children      *children
	command       *child

	mu    sync.Mutex
	line  []byte // typed in canonical mode, and not yet ended
	shown int    // how much of the line the guest has echoed
}

// newDiscipline returns a discipline for the terminal of s, which echoes keys to echo.
func (g *guest) newDiscipline(s *streams, echo io.Writer) (lineDiscipline, error) {
	slave, err := os.OpenFile(s.child[0].Name(), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if s.guestLeads {
		// gVisor tells only a process of the terminal's own session who is in the foreground.
		if err := unix.IoctlSetInt(int(slave.Fd()), unix.TIOCSCTTY, 0); err != nil {
			return nil, err
		}
		g.tty.standIn(slave.Name())
	}
	d := &discipline{master: s.stdin, slave: slave, echo: echo, guestLeads: s.guestLeads, children: g.children}
	d.ended[0], d.ended[1], err = os.Pipe()
	return d, err
}

func (d *discipline) Close() error {
	d.children.onReaper(func(t *tracer) { delete(t.foreground, d.slave.Name()) })
	d.ended[0].Close()
	d.ended[1].Close()
	return d.slave.Close()
}

// Read returns the terminal's output. Older releases never report its end.
func (d *discipline) Read(p []byte) (int, error) {
	fds := []unix.PollFd{{Fd: int32(d.master.Fd()), Events: unix.POLLIN}, {Fd: int32(d.ended[0].Fd()), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		// The last output may have come between the looks at the two.
		if n, _ := unix.Poll(fds[:1], 0); n == 0 {
			return 0, io.EOF
		}
		return d.master.Read(p)
	}
}

// start is called once the command runs, since the command would inherit what is ignored.
func (d *discipline) start(command *child) {
	d.command = command
	if d.guestLeads {
		signal.Ignore(unix.SIGTTOU)
	}
}

// foreground returns the process group that has the terminal, or 0 if there is none.
func (d *discipline) foreground() int {
	if d.guestLeads {
		group, _ := unix.IoctlGetUint32(int(d.slave.Fd()), unix.TIOCGPGRP)
		return int(group)
	}
	var group int
	d.children.onReaper(func(t *tracer) { group = t.foreground[d.slave.Name()] })
	return cmp.Or(group, d.command.pid)
}

func (d *discipline) signal(sig unix.Signal) {
	if group := d.foreground(); group > 1 {
		_ = unix.Kill(-group, sig)
	}
}

// endInput makes a read of the terminal return nothing. The reader may still be busy with the last line, so it
// tries for a while. It reports whether the key is used up, which it is not once the terminal has left canonical mode.
func (d *discipline) endInput() bool {
	const tries, pause = 20, 50 * time.Millisecond
	delivered := make(chan struct{}, 1)
	end := &endOfInput{terminal: d.slave.Name(), delivered: delivered}
	defer d.children.onReaper(func(*tracer) { end.delivered = nil })
	for range tries {
		if d.modes().Lflag&unix.ICANON == 0 {
			return false
		}
		if unread, _ := unix.IoctlGetUint32(int(d.slave.Fd()), unix.TIOCINQ); unread == 0 {
			group := d.foreground()
			d.children.onReaper(func(t *tracer) { t.offerEnd(group, end) })
		}
		select {
		case <-delivered:
			return true
		case <-time.After(pause):
		}
	}
	return true
}

func (d *discipline) modes() *unix.Termios {
	t, err := unix.IoctlGetTermios(int(d.slave.Fd()), unix.TCGETS)
	if err != nil {
		return &unix.Termios{}
	}
	return t
}

func (d *discipline) show(t *unix.Termios, s string) {
	if t.Lflag&unix.ECHO != 0 && s != "" {
		_, _ = io.WriteString(d.echo, s)
	}
}

var signalKeys = map[int]unix.Signal{unix.VINTR: unix.SIGINT, unix.VQUIT: unix.SIGQUIT, unix.VSUSP: unix.SIGTSTP}

// signalOf returns the signal that a key stands for, or 0.
func signalOf(t *unix.Termios, key byte) unix.Signal {
	for role, sig := range signalKeys {
		if t.Lflag&unix.ISIG != 0 && isKey(t, key, role) {
			return sig
		}
	}
	return 0
}

func isKey(t *unix.Termios, key byte, role int) bool { return key != 0 && key == t.Cc[role] }

// Write takes keys.
func (d *discipline) Write(keys []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.modes()
	for _, key := range keys {
		switch sig := signalOf(t, key); {
		case sig != 0:
			d.showLine(t)
			d.show(t, "^"+string(rune(key^0x40)))
			d.clear()
			d.signal(sig)
		case t.Lflag&unix.ICANON == 0:
			d.line = append(d.line, key)
		default:
			d.edit(t, key)
		}
	}
	if t.Lflag&unix.ICANON == 0 {
		return len(keys), d.pass()
	}
	if d.shown == 0 && len(d.line) > 0 {
		go d.awaitRawMode()
	}
	d.showLine(t)
	return len(keys), nil
}

// edit takes a key in canonical mode.
func (d *discipline) edit(t *unix.Termios, key byte) {
	switch {
	case isKey(t, key, unix.VERASE):
		_, size := utf8.DecodeLastRune(d.line)
		d.erase(t, len(d.line)-size)
	case isKey(t, key, unix.VWERASE):
		d.erase(t, bytes.LastIndexByte(bytes.TrimRight(d.line, " "), ' ')+1)
	case isKey(t, key, unix.VKILL):
		d.erase(t, 0)
	case isKey(t, key, unix.VEOF) && len(d.line) == 0 && d.command.traced:
		if !d.endInput() {
			_, _ = d.master.Write([]byte{key})
		}
	case key == '\n', key == '\r' && t.Iflag&unix.ICRNL != 0, isKey(t, key, unix.VEOF):
		d.line = append(d.line, key)
		_ = d.pass()
	default:
		d.line = append(d.line, key)
	}
}

// showLine echoes the part of the line that is not yet shown.
func (d *discipline) showLine(t *unix.Termios) {
	if t.Lflag&unix.ICANON != 0 {
		d.show(t, string(d.line[d.shown:]))
	}
	d.shown = len(d.line)
}

func (d *discipline) erase(t *unix.Termios, keep int) {
	if keep < d.shown {
		d.show(t, strings.Repeat("\b \b", utf8.RuneCount(d.line[keep:d.shown])))
		d.shown = keep
	}
	d.line = d.line[:keep]
}

func (d *discipline) clear() {
	d.line = nil
	d.shown = 0
}

// pass hands the line to the terminal, which echoes the part that is not yet shown.
func (d *discipline) pass() error {
	defer d.clear()
	if d.shown > 0 {
		d.passQuietly(d.line[:d.shown])
	}
	if d.shown == len(d.line) {
		return nil // under gVisor, an empty write to this end never returns
	}
	// The line's end comes last, since it may wake a reader that sets modes of its own.
	_, err := d.master.Write(d.line[d.shown:])
	return err
}

// passQuietly turns the echo off while it writes. The command may set modes at any
// time, so they are read anew for each change, and a line that comes whole never gets here.
func (d *discipline) passQuietly(text []byte) {
	if t := d.modes(); t.Lflag&unix.ECHO != 0 {
		t.Lflag &^= unix.ECHO
		_ = unix.IoctlSetTermios(int(d.slave.Fd()), unix.TCSETS, t)
		defer d.restoreEcho(*t)
	}
	_, _ = d.master.Write(text)
}

// restoreEcho turns the echo on, unless the command has set other modes than quiet meanwhile.
func (d *discipline) restoreEcho(quiet unix.Termios) {
	if t := d.modes(); *t == quiet {
		t.Lflag |= unix.ECHO
		_ = unix.IoctlSetTermios(int(d.slave.Fd()), unix.TCSETS, t)
	}
}

// awaitRawMode gives a program that leaves canonical mode what was typed ahead.
func (d *discipline) awaitRawMode() {
	for held := true; held; {
		time.Sleep(50 * time.Millisecond)
		d.mu.Lock()
		if d.modes().Lflag&unix.ICANON == 0 {
			_ = d.pass()
		}
		held = len(d.line) > 0
		d.mu.Unlock()
	}
}

func (d *discipline) end() { d.ended[1].Close() }
