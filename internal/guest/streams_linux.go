package guest

import (
	"errors"
	"io"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/channel"
)

// streams are both ends of a command's standard input, output and error.
type streams struct {
	child                 [3]*os.File
	stdin, stdout, stderr *os.File // stderr is nil if it is the terminal
	terminal              bool
}

func openStreams(p channel.Process) (*streams, error) {
	s := &streams{terminal: p.Terminal != nil}
	var inErr, outErr, errErr error
	if s.terminal {
		master, slave, err := pty.Open()
		if err != nil {
			return nil, err
		}
		s.stdin, s.stdout, s.child = master, master, [3]*os.File{slave, slave, slave}
		s.resize(*p.Terminal, 0)
	} else {
		s.child[0], s.stdin, inErr = os.Pipe()
		s.stdout, s.child[1], outErr = os.Pipe()
	}
	if !s.terminal || p.StderrApart {
		s.stderr, s.child[2], errErr = os.Pipe()
	}
	return s, errors.Join(inErr, outErr, errErr)
}

func (s *streams) closeChild() {
	for _, f := range s.child {
		f.Close()
	}
}

// feed copies the runner's input to the command.
func (s *streams) feed(r io.Reader, pid int) {
	_, _ = io.Copy(s.stdin, r)
	if !s.terminal {
		s.stdin.Close()
	}
}

func (s *streams) resize(size channel.Size, pid int) {
	if s.terminal {
		_ = unix.IoctlSetWinsize(int(s.stdin.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Columns), Row: uint16(size.Rows)})
	}
}

// hangUp makes the command's next write fail, as in a pipeline whose reader has gone.
func (s *streams) hangUp(h channel.HangUp) {
	if h.Stderr {
		s.stderr.Close()
	} else if !s.terminal {
		s.stdout.Close()
	}
}
