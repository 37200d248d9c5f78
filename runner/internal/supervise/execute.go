package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// execute starts the main sandbox, runs the command in it, and returns once it is gone.
func (r *run) execute(ctx context.Context) (sandbox.Outcome, error) {
	b := r.main
	stopCounting := r.countTokens(ctx)
	defer stopCounting()
	start, stopProxy, err := r.startProxy(ctx, b, b.Artifact.Run.Egress, r.vault, b.process, &r.services.table)
	if err != nil {
		return sandbox.Outcome{}, err
	}
	defer r.dropGuest()
	defer stopProxy()
	stopCheckpoints := r.keepCheckpoints(ctx)
	defer stopCheckpoints()
	b.start = start

	job := b.job()
	job.Stdio = r.wiring.Stdio
	job.Stop = r.stopped
	job.Preflight, job.Cleared = r.preflight(b)
	job.Start.Forwards = r.services.forwards()
	job.Before = func(ctx context.Context, g sandbox.Guest) error {
		if err := r.beforeCommand(ctx, g); err != nil {
			return err
		}
		if err := r.awaitServices(ctx); err != nil {
			return err
		}
		b.early.Store(&g)
		r.commandIsDue.Store(true)
		return nil
	}
	job.Started = r.commandStarted
	r.allowRoot(ctx, &job)
	closeContainers := r.addContainers(ctx, &job)
	defer closeContainers()
	r.addProcesses(&job)
	defer r.processes.wait()
	if r.wiring.Signals != nil {
		signals, release := r.wiring.Signals()
		defer release()
		job.Signals = signals
	}
	stopServices, err := r.startServices(ctx, job.Signals)
	defer stopServices()
	if err != nil {
		return sandbox.Outcome{}, err
	}
	r.announce("start the sandbox")
	return sandbox.Run(ctx, job)
}

// beforeCommand is all that happens between the sandbox's start and its command's.
func (r *run) beforeCommand(ctx context.Context, g sandbox.Guest) error {
	switch {
	case r.job.layer != nil:
		return r.buildLayer(g)
	case !r.job.resumes():
		if err := r.layIncluded(g); err != nil {
			return err
		}
		if err := r.prepare(ctx, g); err != nil {
			return err
		}
		return r.layFork(ctx, g)
	default:
		if err := r.restorePrepared(ctx, g); err != nil {
			return err
		}
		if err := r.layIncluded(g); err != nil {
			return err
		}
		if err := r.restoreRoot(ctx, g); err != nil {
			return err
		}
	}
	return r.sync(ctx, g)
}

func (r *run) commandStarted(ctx context.Context, g sandbox.Guest) {
	r.recording.Lock() // A container or a checkpoint may write the record.
	info := r.record.Info
	r.recording.Unlock()
	r.main.guest.Store(&g)
	r.vault.KeepFresh(ctx, g.SendSecret)
	r.ports.serve(g)
	r.watchServices(ctx)
	r.watchProcesses(ctx)
	if r.wiring.Started != nil {
		r.announced.Store(true)
		r.wiring.Started(info)
	}
}

// dropGuest waits for a checkpoint that is being taken, and lets no other begin.
func (r *run) dropGuest() {
	r.recording.Lock()
	defer r.recording.Unlock()
	r.main.guest.Store(nil)
}

// finish records the changes, whatever came of the command. failure is why the sandbox did not run it to its end.
func (r *run) finish(ctx context.Context, outcome sandbox.Outcome, failure error) (*state.Run, error) {
	if failure != nil {
		outcome.Status = channel.StatusFailure
		r.main.ForgetEngine()
	}
	r.denials.Load().close()
	r.explain(outcome)
	var lost []string
	if outcome.Unsent != nil {
		at := outcome.Kept.Format(time.TimeOnly)
		lost = []string{fmt.Sprintf("what changed after the transfer at %s is lost: %v", at, outcome.Unsent)}
		if outcome.Status == 0 { // A script must not take that for success.
			outcome.Status = channel.StatusFailure
			failure = fmt.Errorf("the command exited 0, but its last changes did not come back: %w", outcome.Unsent)
		}
	}
	r.announce("record the changes")
	err := r.collect(ctx, &outcome.Status, lost)
	if failure != nil && r.leftNothing() {
		removeErr := r.record.RemoveWithParts()
		return nil, errors.Join(failure, removeErr)
	}
	return r.record, errors.Join(failure, err)
}

// collect records the last changes. What ended the command does not end this, but a further signal may.
func (r *run) collect(ctx context.Context, exit *int, lost []string) error {
	ctx = context.WithoutCancel(ctx)
	if r.wiring.Interruptible != nil {
		interruptible, release := r.wiring.Interruptible(ctx)
		defer release()
		ctx = interruptible
	}
	return changes.Collect(ctx, r.recorders(), exit, lost)
}

// leftNothing reports whether the run is new, has neither changes nor a log, and is known to no one by its name.
func (r *run) leftNothing() bool {
	changed := slices.ContainsFunc(r.trees, func(t *trackedTree) bool { return t.State != state.Unchanged })
	_, err := os.Stat(r.record.Path(state.LogFile))
	logged := err == nil || r.serviceFailed()
	named := r.job.Detached && r.announced.Load()
	return !changed && !logged && !named && !r.job.resumes()
}

// explain tells the user why the command ended, if that was not its own doing.
func (r *run) explain(o sandbox.Outcome) {
	const killed = channel.StatusSignal + 9
	const badSystemCall = channel.StatusSignal + 31 // This is Linux's SIGSYS.
	w := r.workspace()
	limits := r.job.Artifact.Run.Limits
	switch {
	case o.Failure != "":
		w.Tell(o.Failure)
	case o.TimedOut:
		w.Tellf("stopped at the time limit of %v (limits.time)", limits.Time)
	case o.Status == killed && limits.Memory > 0:
		w.Tellf("the command was killed; it may have reached the memory limit of %v (limits.memory)", limits.Memory)
	case o.Status == badSystemCall:
		w.Tell("status 159 is that of a bad system call, such as any that a 32-bit program makes; a sandbox runs only 64-bit programs")
	case o.Killed:
		w.Tell("the sandbox was killed from outside")
	}
}
