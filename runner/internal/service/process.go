package service

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// lastOutput is how long a failure waits for the output of a process whose children may still hold that open.
const lastOutput = 300 * time.Millisecond

// A Process is one of the spec's start. It has a service's checks and kept output, but runs in the agent's sandbox.
type Process struct {
	plan.Process

	output *Output
	ended  chan struct{} // closed if it has ended by itself, and not with the sandbox
	exit   channel.Exit  // set before ended is closed
	gone   chan struct{} // closed once all of its output is kept
}

// StartProcess starts a process without waiting for it. open must start it in the background.
func StartProcess(spec plan.Process, open Opener, output *Output) (*Process, error) {
	ch, requests, err := open(spec.Command)
	if err != nil {
		return nil, fmt.Errorf("cannot start process %s: %w", spec.Name, err)
	}
	_ = ch.CloseWrite() // If the guest is gone, the requests end too.
	p := &Process{Process: spec, output: output, ended: make(chan struct{}), gone: make(chan struct{})}
	go p.follow(ch, requests)
	return p, nil
}

func (p *Process) follow(ch ssh.Channel, requests <-chan *ssh.Request) {
	defer close(p.gone)
	defer ch.Close()
	var copying sync.WaitGroup
	for _, from := range []io.Reader{ch, ch.Stderr()} {
		copying.Go(func() {
			to := p.output.Stream()
			defer to.Close()
			_, _ = channel.Copy(to, from)
		})
	}
	started := false
	for r := range requests {
		started = started || r.Type == channel.StartedRequest
		ends := r.Type == channel.EndedRequest || r.Type == channel.ExitRequest && !started
		if ends && !isClosed(p.ended) && ssh.Unmarshal(r.Payload, &p.exit) == nil {
			close(p.ended)
		}
	}
	copying.Wait()
}

func (p *Process) failed() bool { return isClosed(p.ended) && p.exit.Status != 0 }

// AwaitFailure returns how the process ended, as soon as it fails. Otherwise it returns nil once the process is gone.
func (p *Process) AwaitFailure() *End {
	select {
	case <-p.ended:
	case <-p.gone:
	}
	if !p.failed() {
		return nil
	}
	return &End{Outcome: sandbox.Outcome{Status: int(min(p.exit.Status, 255))}}
}

// Wait returns once all of its output is kept, which it is when the sandbox is gone.
func (p *Process) Wait() { <-p.gone }

// AwaitReady returns once the process is ready. open starts its checks. Unless ctx has ended, the error is a [*Failure].
func (p *Process) AwaitReady(ctx context.Context, open Opener) error {
	timed, cancel := context.WithTimeout(ctx, p.ReadyWithin.Duration())
	defer cancel()
	go func() {
		if p.AwaitFailure() != nil {
			cancel()
		}
	}()
	last := p.keepChecking(timed, open)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.failed() && p.exit.Failure != "":
		return p.failure("did not start: "+text.Clip(p.output.mask(p.exit.Failure), 500), "give it a  command  that the image has", nil)
	case p.failed():
		select {
		case <-p.gone:
		case <-time.After(lastOutput):
		}
		return p.failure(p.AwaitFailure().Describe(), "mend it", nil)
	case last == nil:
		return nil
	case last.final:
		return p.failure("cannot be checked: "+last.reason, "give it a  ready  command that the image has", nil)
	}
	what := fmt.Sprintf("was not ready within %v: %s", p.ReadyWithin, last.reason)
	return p.failure(what, "mend it, or give it longer with  readyWithin", last.output)
}

// keepChecking returns nil once the process is ready, and else what the last whole check found.
func (p *Process) keepChecking(ctx context.Context, open Opener) *notReady {
	if len(p.Ready) == 0 {
		select {
		case <-p.ended:
		case <-time.After(settling):
		case <-ctx.Done():
		}
		return nil
	}
	began := time.Now()
	last := &notReady{reason: "its check did not end"}
	for {
		problem := checker{p.Ready, open, p.output.mask}.check(ctx)
		if problem == nil || problem.final {
			return problem
		}
		if ctx.Err() == nil {
			last = problem
		}
		select {
		case <-pauseAfter(began):
		case <-ctx.Done():
			return last
		}
	}
}

func (p *Process) failure(what, hint string, checkOutput []string) *Failure {
	problem := fmt.Errorf("process %s %s", p.Name, what)
	return &Failure{Service: p.Name, advice: &advice.Error{Err: problem, Details: p.output.details(checkOutput), Hint: hint}}
}
