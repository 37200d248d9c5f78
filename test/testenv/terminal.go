package testenv

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// A Terminal is a process whose standard streams, where they are not set, are a terminal of 111 by 33.
type Terminal struct {
	*Process
	Master, Slave *os.File
	screen        *screen
}

// OnTerminal starts cmd on a terminal. What the terminal shows is the process's Out.
func (p *Project) OnTerminal(cmd *exec.Cmd) Terminal {
	p.T.Helper()
	master, slave, err := pty.Open()
	Check(p.T, err)
	p.T.Cleanup(func() { master.Close(); slave.Close() })
	Check(p.T, pty.Setsize(master, &pty.Winsize{Cols: 111, Rows: 33}))
	cmd.Stdin, cmd.Stderr, cmd.SysProcAttr = slave, slave, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if cmd.Stdout == nil {
		cmd.Stdout = slave
	}
	process := p.Start(cmd)
	shown := &screen{out: &process.Out, drained: make(chan struct{})}
	go func() { _, _ = io.Copy(shown, master) }()
	return Terminal{process, master, slave, shown}
}

// endMark is sent through a terminal after all that its process has written.
const endMark = "\x1e"

// A screen passes on what a terminal shows, less the [endMark].
type screen struct {
	out      io.Writer
	draining atomic.Bool
	drained  chan struct{}
}

func (s *screen) Write(p []byte) (int, error) {
	shown, marked := bytes.CutSuffix(p, []byte(endMark))
	if !marked || !s.draining.CompareAndSwap(true, false) {
		return s.out.Write(p)
	}
	defer close(s.drained)
	_, err := s.out.Write(shown)
	return len(p), err
}

// Wait waits for the process to end, and for the terminal to show the last of its output.
func (t Terminal) Wait() Result {
	t.t.Helper()
	result := t.Process.Wait()
	t.screen.draining.Store(true)
	go func() { _, _ = t.Slave.WriteString(endMark) }()
	select {
	case <-t.screen.drained:
	case <-time.After(2 * time.Second): // The test has closed or stopped the terminal.
	}
	result.Stdout = t.Out.String()
	return result
}

// Type sends keys.
func (t Terminal) Type(keys string) {
	t.t.Helper()
	_, err := t.Master.WriteString(keys)
	Check(t.t, err)
}
