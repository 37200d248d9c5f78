package guest

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// streams are both ends of a command's standard input, output and error.
type streams struct {
	child                 [3]*os.File
	stdin, stdout, stderr *os.File // stderr is nil if it is the terminal
	terminal              bool
	discipline            lineDiscipline // nil where the kernel's own terminal is whole
	guestLeads            bool           // the terminal is the guest's own, and the command is a job in its session
	mayLinger             bool
	lingering             atomic.Bool // the command has ended, and other processes may hold its output open
}

// A lineDiscipline does what a kernel's terminal leaves undone. It is written keys, and read for the output.
type lineDiscipline interface {
	io.ReadWriteCloser
	start(*child)
	end()
	signal(unix.Signal)
}

// lastOutput is how long a pipe may stay empty after its command's end.
const lastOutput = 200 * time.Millisecond

// openStreams makes pipes or a terminal.
func openStreams(p channel.Process) (*streams, error) {
	s := &streams{terminal: p.Terminal != nil}
	var inErr, outErr, errErr error
	if s.terminal {
		master, slave, err := pty.Open()
		if err != nil {
			return nil, err
		}
		s.stdin, s.stdout, s.child = master, master, [3]*os.File{slave, slave, slave}
		s.resize(*p.Terminal)
	} else {
		s.child[0], s.stdin, inErr = os.Pipe()
		s.stdout, s.child[1], outErr = os.Pipe()
	}
	if !s.terminal || p.StderrApart {
		s.stderr, s.child[2], errErr = os.Pipe()
	}
	return s, errors.Join(inErr, outErr, errErr)
}

// session returns how the command joins its terminal, if it has one.
func (s *streams) session() syscall.SysProcAttr {
	if s.guestLeads {
		return syscall.SysProcAttr{Foreground: true, Ctty: int(s.child[0].Fd())}
	}
	return syscall.SysProcAttr{Setsid: true, Setctty: s.terminal}
}

func (s *streams) output() io.Reader {
	if s.discipline != nil {
		return s.discipline
	}
	return s.stdout
}

// drain copies one of the command's outputs to its end.
func (s *streams) drain(w io.Writer, r io.Reader) {
	for buffer := make([]byte, 32<<10); ; {
		if f, ok := r.(*os.File); ok && s.terminal && f == s.stdout && s.mayLinger {
			// A terminal takes no deadline, and an old gVisor's never reports its end.
			for ended := s.lingering.Load(); !readable(f); ended = s.lingering.Load() {
				if ended {
					return
				}
			}
		} else if ok && s.lingering.Load() {
			_ = f.SetReadDeadline(time.Now().Add(lastOutput))
		}
		n, err := r.Read(buffer)
		if _, writeErr := w.Write(buffer[:n]); writeErr != nil || err != nil && n == 0 {
			return
		}
	}
}

func readable(f *os.File) bool {
	var set unix.FdSet
	if fd := int(f.Fd()); fd < unix.FD_SETSIZE { // macOS cannot poll a terminal
		set.Set(fd)
		n, err := unix.Select(fd+1, &set, nil, nil, new(unix.NsecToTimeval(int64(lastOutput))))
		return n > 0 || err != nil && !errors.Is(err, unix.EINTR)
	}
	return true
}

// release lets the output end once the command has.
func (s *streams) release() {
	if s.discipline != nil {
		s.discipline.end()
	}
	if s.lingering.Store(s.mayLinger); s.mayLinger {
		_, _ = s.stdout.SetReadDeadline(time.Now().Add(lastOutput)), s.stderr.SetReadDeadline(time.Now().Add(lastOutput))
	}
}

func (s *streams) close() {
	if s.discipline != nil {
		s.discipline.Close()
	}
	for _, f := range []*os.File{s.stdin, s.stdout, s.stderr} {
		f.Close()
	}
}

func (s *streams) closeChild() {
	for _, f := range s.child {
		f.Close()
	}
}

// feed copies the runner's input to the command.
func (s *streams) feed(r io.Reader) {
	var w io.Writer = s.stdin
	if s.discipline != nil {
		w = s.discipline
	}
	_, _ = io.Copy(w, r)
	if !s.terminal {
		s.stdin.Close()
	}
}

func (s *streams) resize(size channel.Size) {
	if s.terminal {
		_ = unix.IoctlSetWinsize(int(s.stdin.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Columns), Row: uint16(size.Rows)})
	}
	if s.discipline != nil {
		s.discipline.signal(unix.SIGWINCH)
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
