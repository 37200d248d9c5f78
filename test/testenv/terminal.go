package testenv

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
)

// A Terminal is a process whose standard streams, where they are not set, are a terminal of 111 by 33.
type Terminal struct {
	*Process
	Master, Slave *os.File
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
	t := Terminal{p.Start(cmd), master, slave}
	go func() { _, _ = io.Copy(&t.Out, master) }()
	return t
}

// Type sends keys.
func (t Terminal) Type(keys string) {
	t.t.Helper()
	_, err := t.Master.WriteString(keys)
	Check(t.t, err)
}
