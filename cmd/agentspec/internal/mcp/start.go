package mcp

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/runner"
)

// A task is what a new run is to do.
type task struct {
	Prompt  string   `json:"prompt,omitempty" jsonschema:"what the sandbox's agent is to do"`
	Command []string `json:"command,omitempty" jsonschema:"a program and its arguments, in the place of a prompt; no shell reads them"`
	Name    string   `json:"name,omitempty" jsonschema:"for the new run; by default it gets a number"`
}

type forkInput struct {
	runInput
	task
	Checkpoint int `json:"checkpoint,omitempty" jsonschema:"to start from; by default, the run as it is now"`
}

func (s *server) start(ctx context.Context, in task) (summary, error) {
	return s.begin(ctx, in, runner.Point{})
}

func (s *server) fork(ctx context.Context, in forkInput) (summary, error) {
	if _, _, err := s.find(ctx, in.Run); err != nil {
		return summary{}, err
	}
	return s.begin(ctx, in.task, runner.Point{Run: in.Run, Checkpoint: in.Checkpoint})
}

// begin returns once the command has begun. If the client gives up before that, the run starts all the same, and is listed.
func (s *server) begin(ctx context.Context, t task, from runner.Point) (summary, error) {
	if (t.Prompt == "") == (len(t.Command) == 0) {
		return summary{}, errors.New("give either a prompt or a command")
	}
	select {
	case s.places <- struct{}{}:
	default:
		return summary{}, fmt.Errorf("%d runs are going on, which is the most; wait for one, or stop it", s.options.Jobs)
	}
	request := project.Request{Prompt: t.Prompt, Command: t.Command, Name: t.Name, Fork: from, KeepLock: true, KeepOutput: true}
	began := make(chan runner.Info, 1)
	failed := make(chan error, 1)
	s.running.Go(func() {
		hasBegun, err := s.supervise(request, began)
		<-s.places
		if !hasBegun {
			failed <- err
		} else if err != nil && s.lifetime.Err() == nil {
			s.options.Notify(project.Notice{Message: err.Error()})
		}
	})
	select {
	case info := <-began:
		info.Prompt = text.Clip(t.Prompt, maxTask)
		return summarize(info), nil
	case err := <-failed:
		return summary{}, err
	case <-ctx.Done():
		return summary{}, ctx.Err()
	}
}

// supervise runs a request to its end. It opens the spec anew, so that an edit needs approval and a revoked approval holds no more.
func (s *server) supervise(request project.Request, began chan<- runner.Info) (hasBegun bool, err error) {
	ctx := s.lifetime
	p, err := project.Open(ctx, s.options.Spec, s.projectOptions())
	if err != nil {
		return false, err
	}
	pinned, err := p.PinFor(ctx, request)
	if err != nil {
		return false, err
	}
	resolved, err := pinned.Resolve(ctx, request)
	if err != nil {
		return false, err
	}
	approved, err := resolved.Approve(ctx)
	if err != nil {
		return false, err
	}
	session, err := approved.Start(ctx, runner.Streams{})
	if err != nil {
		return false, err
	}
	announce := func(info runner.Info) {
		s.adopt(info)
		hasBegun = true
		began <- info
	}
	for event := range session.Events() {
		switch event := event.(type) {
		case runner.Started:
			announce(event.Info)
		case runner.Notice:
			s.options.Notify(project.Notice{Message: event.Message})
		}
	}
	run, err := session.Wait()
	switch {
	case run == nil || hasBegun:
	case err == nil: // Its command could not be run, and its status and output say why.
		announce(run.Info())
	default:
		s.adopt(run.Info())
	}
	return hasBegun, err
}

func (s *server) adopt(info runner.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own[info.Name] = info.Started
}
