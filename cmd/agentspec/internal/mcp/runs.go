package mcp

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

const (
	// usualTimeout is less than the minute after which many clients give up on a call.
	usualTimeout   = 50 * time.Second
	longestTimeout = time.Hour
)

type runInput struct {
	Run string `json:"run" jsonschema:"the name of the run"`
}

type timeoutInput struct {
	TimeoutSeconds uint32 `json:"timeoutSeconds,omitempty" jsonschema:"50 by default, and at most 3600"`
}

func (in timeoutInput) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if in.TimeoutSeconds == 0 {
		return context.WithTimeout(ctx, usualTimeout)
	}
	return context.WithTimeout(ctx, min(time.Duration(in.TimeoutSeconds)*time.Second, longestTimeout))
}

// maxTask bounds a prompt or a command in a summary, in bytes.
const maxTask = 300

// A summary is what the client is told of a run.
type summary struct {
	Run         string          `json:"run"`
	State       runner.State    `json:"state" jsonschema:"preparing or running; or, once it has ended, unchanged, unapplied, applied or unrecorded"`
	Activity    runner.Activity `json:"activity,omitempty" jsonschema:"working or waiting, if its agent says"`
	Exit        *int            `json:"exit,omitempty"`
	Task        string          `json:"task"`
	Message     string          `json:"message,omitempty" jsonschema:"the latest step or answer of its agent"`
	Files       int             `json:"files" jsonschema:"how many it has changed"`
	Denials     int             `json:"denials" jsonschema:"how many of its network requests were denied"`
	Tokens      runner.Tokens   `json:"tokens"`
	OutOfTokens bool            `json:"outOfTokens,omitempty"`
}

func summarize(info runner.Info) summary {
	task := info.Prompt
	if task == "" {
		task = text.Clip(text.ShellLine(info.Command), maxTask)
	}
	return summary{
		Run: info.Name, State: info.State, Activity: info.Activity, Exit: info.Exit, Task: task, Message: info.Message,
		Files: info.Files, Denials: info.Denials, Tokens: info.Tokens, OutOfTokens: info.OutOfTokens,
	}
}

type listOutput struct {
	Runs []summary `json:"runs"`
	more
}

func (s *server) list(ctx context.Context, in offsetInput) (listOutput, error) {
	r, err := s.runs(ctx)
	if err != nil {
		return listOutput{}, err
	}
	runs, err := r.List()
	if err != nil {
		return listOutput{}, err
	}
	page := newItemPage[summary](in.Offset)
	for _, run := range slices.Backward(runs) {
		if s.reaches(run.Info()) && page.add(summarize(run.Info())) != nil {
			break
		}
	}
	return listOutput{page.items, page.more}, nil
}

type waitInput struct {
	runInput
	timeoutInput
}

type waitOutput struct {
	summary
	TimedOut bool   `json:"timedOut,omitempty"`
	Answer   string `json:"answer,omitempty" jsonschema:"the start of what its agent said last"`
}

func (s *server) wait(ctx context.Context, in waitInput) (waitOutput, error) {
	_, run, err := s.find(ctx, in.Run)
	if err != nil {
		return waitOutput{}, err
	}
	waiting, cancel := in.bound(ctx)
	defer cancel()
	err = run.WaitIdle(waiting)
	timedOut := err != nil && waiting.Err() != nil
	if err != nil && !timedOut {
		return waitOutput{}, err
	}
	_ = run.CountChanges(ctx) // Otherwise the count is that of its last checkpoint.
	answer, err := run.Answer()
	return waitOutput{summarize(run.Info()), timedOut, text.Clip(answer, pageBytes)}, err
}

func (s *server) stop(ctx context.Context, in runInput) (summary, error) {
	_, run, err := s.find(ctx, in.Run)
	if err != nil {
		return summary{}, err
	}
	if run.Info().State.Live() {
		err = run.Stop(ctx)
	}
	return summarize(run.Info()), err
}

type discardOutput struct {
	Discarded string `json:"discarded"`
}

func (s *server) discard(ctx context.Context, in runInput) (discardOutput, error) {
	_, run, err := s.find(ctx, in.Run)
	if err != nil {
		return discardOutput{}, err
	}
	if run.Info().State.Live() {
		return discardOutput{}, fmt.Errorf("run %s is going on; stop it first", in.Run)
	}
	return discardOutput{in.Run}, run.Discard(ctx)
}
