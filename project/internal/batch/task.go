package batch

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
)

// A Status is how far a task has come.
type Status string

// The statuses of a task.
const (
	Queued      Status = "queued"
	Starting    Status = "starting"
	Running     Status = "running"
	Done        Status = "done"        // its command exited 0
	Failed      Status = "failed"      // its command exited otherwise, or reached the time limit
	Error       Status = "error"       // its sandbox did not start, or was lost
	Interrupted Status = "interrupted" // the batch was interrupted or spent its tokens, or its runner was killed
)

// Final reports whether the command has run to its end, so that resuming the batch leaves the task alone.
func (s Status) Final() bool { return s == Done || s == Failed }

// Live reports whether the task has a sandbox, or is getting one.
func (s Status) Live() bool { return s == Starting || s == Running }

// A Task is one run of a batch, and what came of it.
type Task struct {
	Batch   string        `json:"batch"`
	Number  int           `json:"task"` // from 1
	Run     string        `json:"run"`
	Prompt  string        `json:"prompt,omitempty"`
	Status  Status        `json:"status"`
	Exit    *int          `json:"exit,omitempty"`
	Files   int           `json:"files"`
	Added   int           `json:"added"` // lines added
	Removed int           `json:"removed"`
	Denials int           `json:"denials"`
	Tokens  runner.Tokens `json:"tokens"`
	Started time.Time     `json:"started,omitzero"`
	Ended   time.Time     `json:"ended,omitzero"`
	Error   string        `json:"error,omitempty"`
	Hint    string        `json:"hint,omitempty"`
}

func statusOf(exit int) Status {
	if exit == 0 {
		return Done
	}
	return Failed
}

func (t *Task) setError(err error) {
	if err == nil {
		return
	}
	lines := []string{err.Error()}
	if a, ok := errors.AsType[*advice.Error](err); ok {
		lines = append(lines, a.Details...)
		t.Hint = a.Hint
	}
	t.Error = text.Clip(strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "; "), 2000)
}

// count fills in the results of a run that has ended. What cannot be read is left out: diff and log say why.
func (t *Task) count(ctx context.Context, run *runner.Run) {
	changes, _ := run.Changes(ctx)
	t.Exit = run.Info().Exit
	t.Ended = run.Info().Ended
	t.Tokens = run.Info().Tokens
	t.Files = len(changes)
	t.Added = 0
	t.Removed = 0
	t.Denials = 0
	for _, c := range changes {
		t.Added += c.Added
		t.Removed += c.Removed
	}
	_ = run.Log(ctx, false, func(e audit.Entry) error {
		if e.Verdict == audit.Deny && !e.Open {
			t.Denials++
		}
		return nil
	})
}
