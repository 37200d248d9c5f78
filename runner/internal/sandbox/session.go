package sandbox

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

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
	s := &session{
		conn: conn, stdio: job.Stdio,
		requests: make(chan func(), 16), exited: make(chan struct{}), done: make(chan channel.Exit, 1),
	}
	in := job.Stdio.In
	out := job.Stdio.Out
	errs := job.Stdio.Err
	own := job.Stdio.Own
	if own != nil {
		in = own.Input()
		out = own.Out
		errs = own.Err
	}
	if job.Stdio.Interactive() {
		job.Start.Terminal = new(s.size())
		job.Start.StderrApart = own != nil && !terminal.Is(own.Err)
	}
	ch, requests, err := Guest{conn: conn}.Open(job.Start)
	if err != nil {
		return nil, err
	}
	s.ch = ch
	first, ok := <-requests
	if !ok {
		return nil, io.ErrUnexpectedEOF
	}
	if job.Start.Terminal != nil && own != nil {
		s.terminal, err = terminal.Open(own.In, own.Out)
		if err != nil {
			return nil, err
		}
		in = s.terminal
		out = s.terminal
		if !job.Stdio.Clipboard { // Otherwise the sandbox could choose what the user pastes.
			in = terminal.ForwardImages(in, Guest{conn: conn}.keepImage(job.Start.Process))
		}
	}

	go func() {
		_, _ = io.Copy(ch, in)
		_ = ch.CloseWrite()
	}()
	go s.sendRequests()
	go s.receive(first, requests, out, errs)
	return s, nil
}

func (s *session) receive(r *ssh.Request, requests <-chan *ssh.Request, out, errs io.Writer) {
	defer close(s.done)
	out, errs = s.stdio.outputs(out, errs)
	var output sync.WaitGroup
	output.Go(func() { s.relay(out, s.ch, channel.HangUp{}) })
	output.Go(func() { s.relay(errs, s.ch.Stderr(), channel.HangUp{Stderr: true}) })
	var exit *channel.Exit
	for ; r != nil; r = <-requests {
		if e := new(channel.Exit); exit == nil && r.Type == channel.ExitRequest && ssh.Unmarshal(r.Payload, e) == nil {
			exit = e
		}
	}
	// Only now that the channel is closed: a guest that merely said so could go on running.
	close(s.exited)
	output.Wait()
	if exit != nil {
		s.done <- *exit
	}
}

func (s *session) relay(w io.Writer, r io.Reader, which channel.HangUp) {
	if _, err := io.Copy(w, r); err != nil {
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

func (s *session) size() channel.Size {
	if s.stdio.Window != nil {
		return s.stdio.Window.Size()
	}
	return s.stdio.Own.Size()
}

func (s *session) resize() {
	if s.terminal != nil || s.stdio.Window != nil {
		s.request(channel.ResizeRequest, ssh.Marshal(s.size()))
	}
}

// release gives the terminal back.
func (s *session) release() {
	if s.terminal != nil {
		_ = s.terminal.Close() // fails only if the terminal is gone
	}
}
