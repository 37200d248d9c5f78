package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/signals"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/targets/artifact"
)

const (
	startTimeout = 60 * time.Second
	stopGrace    = 3 * time.Second // between asking the command to end and ending it
	doubleTap    = time.Second     // two interrupts within it end the run
)

// A Job is one command in one sandbox.
type Job struct {
	Dir       string
	Commands  artifact.Commands
	Start     channel.Start
	Egress    Egress
	KeepFresh func(ctx context.Context, send func(channel.SecretFile))
	Stdio     Stdio
	Limit     time.Duration // zero for none
}

// An Outcome is how a job ended.
type Outcome struct {
	Status   int    // as agentspec exits
	Failure  string // why the command never began, in the guest's words
	TimedOut bool
	Killed   bool // the whole sandbox was, from outside
}

// Run runs a job to its end, after which no process of the sandbox is left.
// ctx can cancel the start. From then on, the signals of this process are the command's.
func Run(ctx context.Context, job Job) (Outcome, error) {
	caught := make(chan os.Signal, 8)
	signals.Notify(caught, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGWINCH)
	defer signal.Stop(caught)
	// While it is caught, a write to a closed pipe is an error and not the end of agentspec.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)

	if job.Limit > 0 {
		job.Start.Limit = job.Limit + stopGrace + time.Second // for when this process is suspended
	}
	p, err := startProcess(job.Dir, job.Commands)
	if err != nil {
		return Outcome{}, fmt.Errorf("cannot start the sandbox: %w", err)
	}
	s, err := connect(ctx, p, job)
	if err != nil {
		if p.finish(false); ctx.Err() != nil {
			return Outcome{}, context.Cause(ctx)
		}
		return Outcome{}, p.failure("the sandbox did not start", err)
	}
	running, ended := context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	job.KeepFresh(running, func(f channel.SecretFile) { _, _, _ = s.conn.SendRequest(channel.SecretRequest, false, ssh.Marshal(f)) })
	outcome, forced, err := s.supervise(job.Limit, caught)
	s.release()
	p.finish(forced)
	if err != nil && p.wasKilled() {
		return Outcome{Status: channel.StatusSignal + int(syscall.SIGKILL), Killed: true}, nil
	} else if err != nil {
		return Outcome{}, p.failure("the sandbox ended before its command did", err)
	}
	if outcome.Status == channel.StatusFailure && outcome.Failure != "" {
		return Outcome{}, errors.New("the command did not start: " + outcome.Failure)
	}
	if lost := s.lost.Load(); lost != nil {
		return Outcome{}, fmt.Errorf("some of the command's output was lost: %w", *lost)
	}
	return outcome, nil
}

// failure prefers the runtime's own account to that of a broken channel.
func (p *process) failure(what string, err error) error {
	if lines := p.log.lines(); len(lines) > 0 {
		return &advice.Error{Err: fmt.Errorf("%s (%v)", what, p.cmd.ProcessState), Details: lines, Hint: "those are the runtime's own words; see docs/targets.md for what it needs, or choose another with --target"}
	}
	return fmt.Errorf("%s (%v): %w", what, p.cmd.ProcessState, err)
}

func connect(ctx context.Context, p *process, job Job) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { p.conn.Close() })()
	conn, channels, requests, err := ssh.NewClientConn(p.conn, "", &ssh.ClientConfig{
		Config:          channel.Config(),
		ClientVersion:   channel.Version,
		HostKeyCallback: ssh.InsecureIgnoreHostKey(), // the stream leads nowhere but to our own child
	})
	if err != nil {
		return nil, err
	}
	if v := string(conn.ServerVersion()); v != channel.Version {
		return nil, advice.Errorf("install the two together:  make install", "agentspec-guest is of another release: it speaks %q", text.Clip(v, 40))
	}
	go serveLookups(job.Egress, requests)
	go serveStreams(job.Egress, channels)
	return openSession(conn, job)
}

// supervise passes signals on and holds the time limit. It reports whether the sandbox must be stopped by force.
func (s *session) supervise(limit time.Duration, caught <-chan os.Signal) (_ Outcome, forced bool, _ error) {
	var timeUp, graceOver <-chan time.Time
	if limit > 0 {
		timeUp = time.After(limit)
	}
	var stopped Outcome // what a stop by force would mean
	var lastInterrupt time.Time
	stop := func(as Outcome, grace time.Duration) {
		if graceOver == nil {
			stopped, graceOver = as, time.After(grace)
		}
	}
	exited := s.exited
	for {
		select {
		case <-exited:
			exited, timeUp = nil, nil // only output is left, and a slow reader is not the command's time
		case exit, ok := <-s.done:
			switch {
			case stopped.TimedOut:
				return stopped, false, nil
			case !ok:
				return Outcome{}, false, errors.New("the channel closed")
			}
			return Outcome{Status: int(min(exit.Status, 255)), Failure: text.Clip(exit.Failure, 500)}, false, nil
		case <-timeUp:
			s.signal(syscall.SIGTERM)
			stop(Outcome{Status: channel.StatusTimeLimit, TimedOut: true}, stopGrace)
		case <-graceOver:
			return stopped, true, nil
		case received := <-caught:
			sig, _ := received.(syscall.Signal)
			if sig == syscall.SIGWINCH {
				s.resize()
				continue
			}
			s.signal(sig)
			as := Outcome{Status: channel.StatusSignal + int(sig)}
			switch {
			case sig != syscall.SIGINT:
				stop(as, stopGrace)
			case time.Since(lastInterrupt) < doubleTap:
				stop(as, 0)
			default:
				lastInterrupt = time.Now()
			}
		}
	}
}
