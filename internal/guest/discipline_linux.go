package guest

import (
	"bytes"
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

// A discipline does for a terminal what gVisor's leaves undone. No release signals
// a change of size, and older ones neither turn Ctrl-C into a signal nor edit a line.
type discipline struct {
	master, slave *os.File
	echo          io.Writer
	ended         [2]*os.File // a pipe, closed once the command's processes are gone

	mu   sync.Mutex
	line []byte // typed in canonical mode, and not yet ended
}

// newDiscipline makes slave the guest's own controlling terminal: gVisor tells no other process who is in the foreground.
func newDiscipline(master, slave *os.File, echo io.Writer) (lineDiscipline, error) {
	own, err := os.OpenFile(slave.Name(), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlSetInt(int(own.Fd()), unix.TIOCSCTTY, 0); err != nil {
		return nil, err
	}
	if tty, err := os.Open("/dev/tty"); err == nil {
		tty.Close()
	} else if err := link("/dev/tty", slave.Name()); err != nil {
		return nil, err
	}
	d := &discipline{master: master, slave: own, echo: echo}
	d.ended[0], d.ended[1], err = os.Pipe()
	return d, err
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
func (d *discipline) start() { signal.Ignore(unix.SIGTTOU) }

func (d *discipline) signal(sig unix.Signal) {
	if group, err := unix.IoctlGetUint32(int(d.slave.Fd()), unix.TIOCGPGRP); err == nil && group > 1 {
		_ = unix.Kill(-int(group), sig)
	}
}

func (d *discipline) modes() *unix.Termios {
	t, err := unix.IoctlGetTermios(int(d.slave.Fd()), unix.TCGETS)
	if err != nil {
		return &unix.Termios{}
	}
	return t
}

func (d *discipline) show(t *unix.Termios, s string) {
	if t.Lflag&unix.ECHO != 0 {
		_, _ = io.WriteString(d.echo, s)
	}
}

var signalKeys = map[int]unix.Signal{unix.VINTR: unix.SIGINT, unix.VQUIT: unix.SIGQUIT, unix.VSUSP: unix.SIGTSTP}

// Write takes keys.
func (d *discipline) Write(keys []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.modes()
	is := func(key byte, role int) bool { return key != 0 && key == t.Cc[role] }
	canonical := t.Lflag&unix.ICANON != 0
	if !canonical {
		d.pass(t)
	}
	var raw []byte
next:
	for _, key := range keys {
		for role, sig := range signalKeys {
			if t.Lflag&unix.ISIG != 0 && is(key, role) {
				d.line, raw = nil, nil
				d.show(t, "^"+string(rune(key^0x40)))
				d.signal(sig)
				continue next
			}
		}
		switch {
		case !canonical:
			raw = append(raw, key)
		case is(key, unix.VERASE):
			_, size := utf8.DecodeLastRune(d.line)
			d.erase(t, len(d.line)-size)
		case is(key, unix.VWERASE):
			d.erase(t, bytes.LastIndexByte(bytes.TrimRight(d.line, " "), ' ')+1)
		case is(key, unix.VKILL):
			d.erase(t, 0)
		case key == '\n', key == '\r' && t.Iflag&unix.ICRNL != 0, is(key, unix.VEOF):
			d.pass(t)
			_, _ = d.master.Write([]byte{key}) // last, since it may wake a reader that sets modes of its own
		default:
			if d.line = append(d.line, key); len(d.line) == 1 {
				go d.awaitRawMode()
			}
			d.show(t, string([]byte{key}))
		}
	}
	if len(raw) == 0 {
		return len(keys), nil // under gVisor, an empty write never returns
	}
	_, err := d.master.Write(raw)
	return len(keys), err
}

func (d *discipline) erase(t *unix.Termios, keep int) {
	d.show(t, strings.Repeat("\b \b", utf8.RuneCount(d.line[keep:])))
	d.line = d.line[:keep]
}

// pass hands the line to the terminal, without a second echo.
func (d *discipline) pass(t *unix.Termios) {
	if len(d.line) == 0 {
		return
	}
	quiet := *t
	if quiet.Lflag &^= unix.ECHO; quiet != *t {
		_ = unix.IoctlSetTermios(int(d.slave.Fd()), unix.TCSETS, &quiet)
		defer func() { _ = unix.IoctlSetTermios(int(d.slave.Fd()), unix.TCSETS, t) }()
	}
	_, _ = d.master.Write(d.line)
	d.line = nil
}

// awaitRawMode gives a program that leaves canonical mode what was typed ahead.
func (d *discipline) awaitRawMode() {
	for held := true; held; {
		time.Sleep(50 * time.Millisecond)
		d.mu.Lock()
		if t := d.modes(); t.Lflag&unix.ICANON == 0 {
			d.pass(t)
		}
		held = len(d.line) > 0
		d.mu.Unlock()
	}
}

func (d *discipline) end() { d.ended[1].Close() }
