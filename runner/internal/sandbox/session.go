package sandbox

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// Stdio is the user's standard input, output and error.
type Stdio struct {
	In, Out, Err *os.File
	Both         io.Writer         // if set, it takes the place of Out and Err
	Console      *terminal.Console // if set, it takes the place of all three
	Clipboard    bool              // the output may use a terminal's clipboard
}

// Guard returns the writer for a command's output to w. If w is a terminal, that keeps the output from its clipboard.
func (s Stdio) Guard(w io.Writer) io.Writer {
	if s.Clipboard {
		return w
	}
	return terminal.GuardClipboard(w)
}

// Interactive reports whether the command gets a terminal.
func (s Stdio) Interactive() bool {
	return s.Console != nil || terminal.Is(s.In) && terminal.Is(s.Out) && !terminal.InBackground(s.In)
}

// A session is the channel of one command.
type session struct {
	conn     ssh.Conn
	ch       ssh.Channel
	stdio    Stdio
	terminal *terminal.Terminal // nil for pipes
	requests chan func()
	lost     atomic.Pointer[error] // why output could not be written

	exited chan struct{}     // closed once the command has ended
	done   chan channel.Exit // gets its status after all its output; closed if there is none
}

// openSession starts the job's command, and returns once it runs or has failed to.
func openSession(conn ssh.Conn, job Job) (*session, error) {
	s := &session{conn: conn, stdio: job.Stdio, requests: make(chan func(), 16), exited: make(chan struct{}), done: make(chan channel.Exit, 1)}
	var in io.Reader = job.Stdio.In
	var out io.Writer = job.Stdio.Out
	if job.Stdio.Both != nil {
		out = job.Stdio.Both
	}
	if c := job.Stdio.Console; c != nil {
		job.Start.Terminal, in, out = new(c.Size()), c, c
	} else if job.Stdio.Interactive() {
		job.Start.Terminal, job.Start.StderrApart = new(s.size()), !terminal.Is(job.Stdio.Err)
	} else if terminal.InBackground(job.Stdio.In) {
		in = strings.NewReader("")
	}
	ch, requests, err := Guest{conn}.Open(job.Start)
	if s.ch = ch; err != nil {
		return nil, err
	}
	first, ok := <-requests
	if !ok {
		return nil, io.ErrUnexpectedEOF
	}
	if job.Start.Terminal != nil && job.Stdio.Console == nil {
		if s.terminal, err = terminal.Open(job.Stdio.In, job.Stdio.Out); err != nil {
			return nil, err
		}
		in, out = s.terminal, s.terminal
	}

	go func() {
		_, _ = io.Copy(ch, in)
		_ = ch.CloseWrite()
	}()
	go s.sendRequests()
	go s.receive(first, requests, out)
	return s, nil
}

func (s *session) receive(r *ssh.Request, requests <-chan *ssh.Request, out io.Writer) {
	defer close(s.done)
	var output sync.WaitGroup
	output.Go(func() { s.relay(out, s.ch, channel.HangUp{}) })
	output.Go(func() {
		s.relay(cmp.Or(s.stdio.Both, io.Writer(s.stdio.Err)), s.ch.Stderr(), channel.HangUp{Stderr: true})
	})
	var exit *channel.Exit
	for ; r != nil; r = <-requests {
		if e := new(channel.Exit); exit == nil && r.Type == channel.ExitRequest && ssh.Unmarshal(r.Payload, e) == nil {
			exit = e
		}
	}
	// Only now that the channel is closed: a guest that merely said so could go on running.
	close(s.exited)
	if output.Wait(); exit != nil {
		s.done <- *exit
	}
}

func (s *session) relay(w io.Writer, r io.Reader, which channel.HangUp) {
	if _, err := io.Copy(s.stdio.Guard(w), r); err != nil {
		if !errors.Is(err, syscall.EPIPE) && s.terminal == nil { // otherwise the reader has gone, which is its right
			s.lost.Store(&err)
		}
		s.request(channel.HangUpRequest, ssh.Marshal(which))
		_, _ = io.Copy(io.Discard, r)
	}
}

func (s *session) sendRequests() {
	for {
		select {
		case send := <-s.requests:
			send()
		case <-s.exited:
			return
		}
	}
}

// request never waits: a guest that has stopped reading must not hold up its own end.
func (s *session) request(name string, payload []byte) {
	select {
	case s.requests <- func() { _, _ = s.ch.SendRequest(name, false, payload) }:
	default:
	}
}

func (s *session) signal(sig syscall.Signal) {
	s.request(channel.SignalRequest, ssh.Marshal(channel.Signal{Name: unix.SignalName(sig)}))
}

func (s *session) size() (size channel.Size) {
	if s.stdio.Console != nil {
		return s.stdio.Console.Size()
	}
	size.Columns, size.Rows = terminal.Size(s.stdio.Out)
	return size
}

func (s *session) resize() {
	if s.terminal != nil || s.stdio.Console != nil {
		s.request(channel.ResizeRequest, ssh.Marshal(s.size()))
	}
}

// release gives the terminal back.
func (s *session) release() {
	if s.terminal != nil {
		_ = s.terminal.Close() // fails only if the terminal is gone
	}
}
