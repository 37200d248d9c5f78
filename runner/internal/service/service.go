// Package service runs the sandboxes that a run has beside the agent's.
//
// A [Service] is one such sandbox, from its start to its end. A [Table] holds the names by which the run's sandboxes
// reach them. Neither knows of the spec, and either can be used at any time of a run. A [Group] is the services
// of a spec, which start and stop in an order. All that comes from a service is hostile.
package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// stopGrace is how long a service has to end after its stop signal.
const stopGrace = 10 * time.Second

// A Service is one sandbox and its command. Several goroutines may use it at once.
type Service struct {
	Role plan.Role // with its image's defaults filled in

	job    sandbox.Job
	output *Output
	guest  atomic.Pointer[sandbox.Guest] // set while its command runs

	stopping chan struct{}
	askStop  func()
	signals  chan os.Signal
	began    chan struct{}
	ended    chan struct{}
	end      End // set before ended is closed
}

// An End is how a service's sandbox ended.
type End struct {
	sandbox.Outcome
	Err   error // why the sandbox did not run the command to its end
	Asked bool  // it had been told to stop
}

// New returns a service that has not been started. It gives job its streams and the means to stop it.
func New(role plan.Role, job sandbox.Job, output *Output) *Service {
	s := &Service{
		Role: role, job: job, output: output,
		stopping: make(chan struct{}), signals: make(chan os.Signal, 1), began: make(chan struct{}), ended: make(chan struct{}),
	}
	s.askStop = sync.OnceFunc(func() { close(s.stopping) })
	s.job.Stop = s.stopping
	s.job.StopWith.Grace = stopGrace
	s.job.Signals = s.signals
	s.job.Started = func(ctx context.Context, g sandbox.Guest) {
		s.guest.Store(&g)
		job.Started(ctx, g)
		close(s.began)
	}
	s.job.Exited = func() { s.guest.Store(nil) }
	return s
}

// Names returns the service's name and then its aliases.
func (s *Service) Names() []string { return append([]string{s.Role.Name}, s.Role.Aliases...) }

// Start starts the sandbox without waiting for it. The command begins once mayBegin has returned nil.
// ctx can cancel the start. From then on, only [Service.Stop] ends the service.
func (s *Service) Start(ctx context.Context, mayBegin func(context.Context) error) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-s.stopping:
		case <-s.ended:
		}
	}()
	stdout := s.output.Stream()
	stderr := s.output.Stream()
	job := s.job
	job.Stdio = sandbox.Stdio{In: strings.NewReader(""), Out: stdout, Err: stderr}
	job.Before = func(ctx context.Context, g sandbox.Guest) error {
		if err := s.job.Before(ctx, g); err != nil {
			return err
		}
		return mayBegin(ctx)
	}
	go func() {
		outcome, err := sandbox.Run(ctx, job)
		stdout.Close()
		stderr.Close()
		s.end = End{Outcome: outcome, Err: err, Asked: isClosed(s.stopping)}
		close(s.ended)
	}()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Wait returns once the sandbox of a service that was started is gone.
func (s *Service) Wait() End {
	<-s.ended
	return s.end
}

// Stop sends the command its stop signal, and ends the sandbox if that has no effect in time. It does not wait.
func (s *Service) Stop() { s.askStop() }

// Kill is Stop without the time to end.
func (s *Service) Kill() {
	s.askStop()
	select {
	case s.signals <- syscall.SIGKILL:
	default:
	}
}

func (s *Service) running() (*sandbox.Guest, error) {
	g := s.guest.Load()
	switch {
	case g != nil:
		return g, nil
	case isClosed(s.began), isClosed(s.ended):
		return nil, fmt.Errorf("service %s has ended", s.Role.Name)
	}
	return nil, fmt.Errorf("service %s has not started yet", s.Role.Name)
}

// Dial connects to any port of the service's loopback.
func (s *Service) Dial(port uint16) (net.Conn, error) {
	g, err := s.running()
	if err != nil {
		return nil, err
	}
	stream, err := g.Dial(port)
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return nil, fmt.Errorf("nothing listens on port %d of service %s", port, s.Role.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("service %s has ended", s.Role.Name)
	}
	return stream, nil
}

// Exec starts a command beside the service's own, as its user and with its variables and further ones.
func (s *Service) Exec(command []string, terminal *channel.Size, env ...string) (ssh.Channel, <-chan *ssh.Request, error) {
	g, err := s.running()
	if err != nil {
		return nil, nil, err
	}
	p := s.job.Start.Process
	p.Command = command
	p.Terminal = terminal
	p.Env = append(p.Env[:len(p.Env):len(p.Env)], env...)
	p.Beside = true
	p.Again = true
	return g.Open(channel.Start{Process: p})
}
