package runner

import (
	"context"

	"github.com/agentspec/agentspec/runner/internal/live"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// An Activity is what a run's agent last said that it is doing. It comes from inside the sandbox, so it is only for showing.
type Activity string

// The activities. A run has none if it has ended, or if its command does not report its turns.
const (
	Working Activity = "working" // it is in a turn
	Waiting Activity = "waiting" // it waits for the user
)

// withTurn adds to a listing what the run's agent has reported.
func (i Info) withTurn(t state.Turn) Info {
	i.Prompt = t.Prompt
	i.Message = t.Message
	if i.State != Running {
		return i
	}
	i.Activity = Activity(t.Activity)
	i.ActivitySince = t.Since
	if !t.FilesRead.IsZero() {
		i.Files = t.Files
		i.FilesRead = t.FilesRead
	}
	return i
}

// WaitIdle returns once the run's agent waits for the user, or once the run has ended as for [Run.Wait].
// [Run.Info] then says which. An agent that was given a prompt never waits: its run ends.
func (run *Run) WaitIdle(ctx context.Context) error { return run.follower().WaitIdle(run.logged(ctx)) }

// Answer returns up to 1 MiB of what the agent said at the end of its latest turn, or "" if it has said nothing.
// Secrets are masked. The text comes from the sandbox, and is not escaped.
func (run *Run) Answer() (string, error) { return run.stored.Answer() }

// CountChanges brings Files in the [Run.Info] of a run that is going on up to date. Otherwise that count is as of the run's
// latest checkpoint. It reads the changed files, and keeps no checkpoint. For a run that has ended it does nothing.
func (run *Run) CountChanges(ctx context.Context) error {
	return live.CountChanges(run.logged(ctx), run.stored)
}

// Alerts say how the user is told that a turn has ended or that a request was denied. With the zero value, they are not.
type Alerts struct {
	// Terminal rings the bell and sends a notification, at Job.Stderr of [Runner.Run] or where the run is attached.
	Terminal bool
	// Command runs on the host for each event, so it must be the user's own. docs/activity.md lists its variables.
	Command []string
	// Dir is where Command runs.
	Dir string
}
