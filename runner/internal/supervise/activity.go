package supervise

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/activity"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// This file joins package activity to a run: to its record, its checkpoints and the user's terminal.

// maxProgressLine bounds a step in the progress of a run that has a prompt, in bytes.
const maxProgressLine = 160

// Alerts say how the user is told that a run wants them. The type of that name in package runner describes the fields.
type Alerts struct {
	Terminal bool
	Command  []string
	Dir      string
}

// turns is what follows the turns of a run's agent. It is empty until the run is set up.
type turns struct {
	tracker  *activity.Tracker
	notifier *activity.Notifier
	screen   *terminal.Interleaver // nil if nothing is to be put between the command's output
	last     *activity.Event       // what is to be told once the run has ended
}

// prompt returns the one task of the job's agent, or "" if the job is of another kind.
func (job Job) prompt() string {
	if len(job.Command) > 0 {
		return ""
	}
	return job.Agent.Prompt
}

// followTurns must come before the record says that the run is running, or the last start's turn would count as this one's.
func (r *run) followTurns(ctx context.Context) error {
	alert, progress := r.openScreen()
	r.turns.notifier = activity.NewNotifier(ctx, activity.Recipients{
		Run: r.record.Name, Workspace: r.workspace().Path, Alert: alert, Command: r.job.Alerts.Command, Dir: r.job.Alerts.Dir,
	})
	config := activity.Config{
		Store:  &state.Run{Dir: r.record.Dir},
		Prompt: r.job.prompt(),
		Mask:   func(s string) string { return r.vault.Needles().MaskString(s) },
		Checkpoint: func() {
			r.denials.Load().save()                             // Whoever learns of the turn's end finds its denials counted.
			err := r.keepCheckpoint(context.WithoutCancel(ctx)) // After a failure, the next that is due has the same work.
			debug.Decide(ctx, "keep a checkpoint at a turn's end", "error", err)
		},
		Notify: r.turns.notifier.Notify, Progress: progress,
	}
	if len(r.job.Command) == 0 {
		config.Earlier = r.record.Turn
	}
	tracker, err := activity.Start(config)
	if err != nil {
		return err
	}
	r.turns.tracker = tracker
	r.onClose(func() { tracker.Stop() })
	if config.Prompt != "" {
		r.wiring.Stdio.Copy = tracker
	}
	return nil
}

// openScreen returns how to alert the user at their terminal and how to show a step. Either is nil if there is no way or no need.
func (r *run) openScreen() (alert, progress func(string)) {
	stdio := &r.wiring.Stdio
	if r.console != nil && r.job.Alerts.Terminal {
		r.turns.screen = terminal.NewInterleaver(r.console.Viewers())
		stdio.WatchOut = r.turns.screen.Watch
		return r.turns.screen.Alert, nil
	}
	if stdio.Own == nil {
		return nil, nil
	}
	atTerminal := terminal.Is(stdio.Own.Err)
	alerts := r.job.Alerts.Terminal && atTerminal && os.Getenv("TERM") != "dumb"
	if !alerts && r.job.prompt() == "" {
		return nil, nil
	}
	screen := terminal.NewInterleaver(stdio.Own.Err)
	r.turns.screen = screen
	stdio.WatchErr = screen.Watch
	if stdio.Own.ShareOutput() {
		stdio.WatchOut = screen.Watch
	}
	if alerts {
		alert = screen.Alert
	}
	if r.job.prompt() == "" {
		return alert, nil
	}
	lineEnd := "\n"
	if atTerminal {
		lineEnd = "\r\n" // It may be in raw mode.
	}
	return alert, func(step string) { screen.Line("agentspec: " + text.Clip(step, maxProgressLine) + lineEnd) }
}

// noteRequest passes on a denial, once the command has begun. It does not block.
func (r *run) noteRequest(e audit.Entry) {
	if e.Verdict == audit.Deny && r.commandIsDue.Load() {
		r.turns.tracker.Denied(e)
	}
}

// endTurns saves the last of what the agent has said. An agent that had one task has now done it.
func (r *run) endTurns() {
	message := r.turns.tracker.Stop()
	if r.job.prompt() != "" && r.commandIsDue.Load() {
		r.turns.last = &activity.Event{Kind: activity.Ended, Message: message}
	}
}

// lastNotifications comes once the run's lock is free, so that the user's command can act on the run.
func (r *run) lastNotifications(ctx context.Context) {
	if r.turns.notifier == nil {
		return
	}
	if r.turns.last != nil {
		r.turns.notifier.Notify(*r.turns.last)
	}
	err := r.turns.notifier.Close(ctx)
	if r.turns.screen != nil {
		r.turns.screen.Close()
	}
	if err != nil {
		r.workspace().Tellf("warning: notify.command of your config.cue failed: %v", err)
	}
}

// countChanges brings the number of changed files in the run's listing up to date.
func (r *run) countChanges(ctx context.Context) error {
	return r.whileRunning(ctx, func(t *trackedTree) error {
		if t.IsPart() {
			return nil
		}
		return t.Count(ctx, t.baseline)
	})
}
