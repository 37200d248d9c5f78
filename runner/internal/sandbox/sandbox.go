package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

const (
	startTimeout = 60 * time.Second
	afterTimeout = 5 * time.Minute
	stopGrace    = 3 * time.Second // between asking the command to end and ending it
	lastWords    = time.Second     // for a runtime that is failing to say why
	doubleTap    = time.Second     // two interrupts within it end the run
)

// A Job is one command in one sandbox.
type Job struct {
	Dir       string
	Launch    *artifact.Launch
	Notify    func(string)
	Before    func(context.Context, Guest) error // once the sandbox has its files; a failure ends the job
	Started   func(context.Context, Guest)       // once the command has; the context ends with the job
	Exited    func()                             // if set, once the command has ended; the sandbox may take longer
	After     func(Guest)                        // once the command has ended; the sandbox may go before it returns
	Stop      <-chan struct{}                    // has the effect of SIGTERM, or as StopWith says
	StopWith  Stopping
	Signals   <-chan os.Signal // for the command
	Preflight channel.Preflight
	Cleared   func(wrong string) error // is told what the preflight found, and may stop the job
	Files     Files                    // nil if the sandbox sees the host's
	Start     channel.Start
	Egress    Egress
	Stdio     Stdio
	Limit     time.Duration // zero for none
}

// A Stopping is how a command is asked to end, and how long it has for that. Its zero value stands for the usual.
type Stopping struct {
	Signal syscall.Signal
	Grace  time.Duration
}

// An Outcome is how a job ended.
type Outcome struct {
	Status   int    // as agentspec exits
	Failure  string // why the command never began, in the guest's words
	TimedOut bool
	Killed   bool // the whole sandbox was, from outside

	Unsent error     // why a streamed sandbox's last changes are missing
	Kept   time.Time // until when they are not
}

// Run runs a job to its end, after which no process of the sandbox is left.
// ctx can cancel the start. From then on, the job's Stop and Signals are the ways to end it.
func Run(ctx context.Context, job Job) (Outcome, error) {
	if job.Limit > 0 {
		job.Start.Limit = job.Limit + stopGrace + time.Second // The guest holds it while this process is suspended.
	}
	p := &runtime{Launch: job.Launch, tool: host.Tool{Dir: job.Dir, Env: job.Launch.HostEnv}}
	var s *session
	err := start(ctx, p, job, func(conn ssh.Conn) (err error) {
		s, err = openSession(conn, job)
		return err
	})
	if err != nil {
		return Outcome{}, err
	}
	running, ended := context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	job.Started(running, Guest{s.conn, p.sockets})
	var kept *transfers
	if job.Files != nil {
		kept = startTransfers(running, job.Files, s.conn)
	}

	began := time.Now()
	endStage := debug.Stage(ctx, "run the command")
	outcome, forced, err := s.supervise(job.Limit, job.Signals, job.Stop, job.StopWith)
	s.release()
	endStage()
	if job.Exited != nil {
		job.Exited()
	}

	defer debug.Stage(ctx, "stop the sandbox")()
	debug.Decide(ctx, "stop", "status", outcome.Status, "byForce", forced)
	var cut error
	if kept != nil {
		var deadline <-chan time.Time
		if forced {
			s.kill()
			deadline = time.After(lastTransferGrace)
		} else if job.Limit > 0 {
			deadline = time.After(max(job.Limit-time.Since(began), 0) + lastTransferGrace)
		}
		cut = kept.finish(deadline, job.Signals)
	}
	if job.After != nil && err == nil {
		if forced {
			s.kill()
		}
		done := make(chan struct{})
		defer func() { <-done }() // By then the channel is closed.
		go func() {
			defer close(done)
			job.After(Guest{s.conn, p.sockets})
		}()
		_ = awaitTransfer(done, time.After(afterTimeout), job.Signals) // After finds that it was cut short.
	}
	killed := err != nil && p.main.wasKilled() // This must be asked before it is killed here.
	p.finish(forced)
	if killed {
		outcome = Outcome{Status: channel.StatusSignal + int(syscall.SIGKILL), Killed: true}
		err = nil
	}
	if kept != nil {
		<-kept.ended
		if kept.Err != nil {
			outcome.Unsent = cmp.Or(cut, kept.Err)
			outcome.Kept = kept.Kept
		}
	}
	switch lost := s.lost.Load(); {
	case err != nil:
		err = p.failure("the sandbox ended before its command did", err)
	case outcome.Status == channel.StatusFailure && outcome.Failure != "":
		err = errors.New("the command did not start: " + outcome.Failure)
		outcome.Failure = ""
	case lost != nil:
		err = fmt.Errorf("some of the command's output was lost: %w", *lost)
	}
	return outcome, err
}

// start starts the sandbox, and then calls begin. After a failure, nothing of the sandbox is left.
func start(ctx context.Context, p *runtime, job Job, begin func(ssh.Conn) error) error {
	defer debug.Stage(ctx, "start the sandbox")()
	err := p.start(ctx, job.Notify)
	if err == nil {
		err = connect(ctx, p, job, begin)
	}
	if err == nil {
		return nil
	}
	refused, isRefusal := errors.AsType[refusal](err)
	if !isRefusal && p.conn != nil {
		p.conn.Close()
		closesWithin(p.ended, lastWords)
		p.askWhy(ctx)
	}
	p.finish(false)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case isRefusal:
		return refused.error
	}
	return p.failure("the sandbox did not start", err)
}

// A refusal is a failure to start that is not the runtime's.
type refusal struct{ error }

// connect greets the guest, has it check and fill the sandbox, and calls begin.
func connect(ctx context.Context, p *runtime, job Job, begin func(ssh.Conn) error) error {
	patience := max(startTimeout, p.StartTimeout)
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := p.reachMachine(timed); err != nil {
		return err
	}
	hangUp := func() { p.conn.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	inTime := context.AfterFunc(timed, hangUp)
	defer inTime()
	conn, channels, requests, err := ssh.NewClientConn(p.conn, "", &ssh.ClientConfig{
		Config:          channel.Config(),
		ClientVersion:   channel.Version,
		HostKeyCallback: ssh.InsecureIgnoreHostKey(), // the stream leads nowhere but to our own child
	})
	if err != nil {
		return err
	}
	if v := string(conn.ServerVersion()); v != channel.Version {
		return advice.Errorf("install the two together:  make install",
			"agentspec-guest is of another release: it speaks %q", text.Clip(v, 40))
	}
	go serveLookups(job.Egress, requests)
	go serveStreams(job.Egress, channels, p.places)
	if p.sockets != nil {
		go p.sockets.serve(job.Egress)
	}
	guest := Guest{conn, p.sockets}
	var order bytes.Buffer
	if err := channel.Write(&order, job.Preflight); err != nil {
		return err
	}
	_, wrong, err := conn.SendRequest(channel.PreflightRequest, true, order.Bytes())
	if err != nil {
		return err
	}
	inTime() // a large workspace takes as long as it takes, and so does prepare
	err = job.Cleared(text.Clip(string(wrong), 1000))
	if err == nil && job.Files != nil {
		err = job.Files.Send(ctx, guest.Files)
	}
	if err == nil {
		err = job.Before(ctx, guest)
	}
	if err != nil {
		return refusal{err}
	}
	defer time.AfterFunc(patience, hangUp).Stop()
	return begin(conn)
}

// supervise passes signals on and holds the time limit. It reports whether the sandbox must be stopped by force.
func (s *session) supervise(
	limit time.Duration, caught <-chan os.Signal, asked <-chan struct{}, how Stopping,
) (_ Outcome, forced bool, _ error) {
	var timeUp, graceOver <-chan time.Time
	if limit > 0 {
		timeUp = time.After(limit)
	}
	var stopped Outcome // what a stop by force would mean
	var lastInterrupt time.Time
	stop := func(as Outcome, grace time.Duration) {
		if graceOver == nil {
			stopped = as
			graceOver = time.After(grace)
		}
	}
	exited := s.exited
	var resized <-chan struct{}
	if s.stdio.Window != nil {
		resized = s.stdio.Window.Resized()
	}
	for {
		select {
		case <-exited:
			// Only output is left, and a slow reader is not the command's time.
			exited = nil
			timeUp = nil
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
		case <-resized:
			s.resize()
		case <-asked:
			asked = nil
			sig := cmp.Or(how.Signal, syscall.SIGTERM)
			s.signal(sig)
			stop(Outcome{Status: channel.StatusSignal + int(sig)}, cmp.Or(how.Grace, stopGrace))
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
			case sig == syscall.SIGTERM, sig == syscall.SIGHUP, sig == syscall.SIGQUIT:
				stop(as, stopGrace)
			case sig != syscall.SIGINT: // it is the command's own business
			case time.Since(lastInterrupt) < doubleTap:
				stop(as, 0)
			default:
				lastInterrupt = time.Now()
			}
		}
	}
}
