package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/live"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// Recover finishes what killed processes left, in any workspace: it stops their sandboxes,
// records their changes, and undoes their unfinished applies. notify may be nil.
func Recover(ctx context.Context, d dirs.Dirs, notify func(string)) {
	for _, id := range state.ActiveIDs(d) {
		recoverID(ctx, d, id, notify)
	}
}

// RecoverRun is [Recover] for one run, with its owner and its parts.
func RecoverRun(ctx context.Context, run *state.Run) {
	for _, r := range append(run.Owner().WithParts(), run) {
		if r.IsActive() {
			recoverID(ctx, run.Workspace.Dirs, r.ID, run.Workspace.Notify)
		}
	}
}

func recoverID(ctx context.Context, d dirs.Dirs, id string, notify func(string)) {
	if ctx.Err() != nil { // A recording that is cut short is not tried again by itself.
		return
	}
	state.IfAbandoned(ctx, d, id, notify, func(run *state.Run) {
		debug.Decide(ctx, "recover", "run", run.Name, "state", run.State)
		if err := settle(ctx, run); err != nil {
			run.Workspace.Tellf("run %s of %s needs attention: %v", run.Name, run.Tree, err)
		}
	})
}

// settle finishes whatever was left of a run whose lock has just been taken.
func settle(ctx context.Context, run *state.Run) error {
	switch {
	case run.State == state.Preparing:
		return run.Remove()
	case run.State == state.Running && run.IsPart() && run.Owner().State == state.Running:
		return nil // Its owner is settled first, and the part with it.
	case run.State == state.Running:
		if err := endAbandoned(ctx, run); err != nil {
			return err
		}
	}
	lock, err := run.LockEdit(ctx)
	if err != nil {
		return err
	}
	lock.Close()
	run.SetIdle()
	return nil
}

// endAbandoned removes the sandboxes of a run whose supervisor is gone, and records its changes.
func endAbandoned(ctx context.Context, run *state.Run) error {
	var removing sync.WaitGroup
	for _, s := range run.Sandboxes() {
		removing.Go(func() { sandbox.Remove(run.Path(s.Dir), s.Commands) })
	}
	removing.Wait()
	if err := run.RemoveContainerDirs(); err != nil {
		run.Workspace.Tellf("cannot remove the files of the containers of run %s: %v", run.Name, err)
	}
	// The end is saved first: if recording is what killed the last process, it is not tried again by every command.
	if err := run.End(); err != nil {
		return err
	}
	if err := run.Save(); err != nil {
		return err
	}
	if err := collectUnsupervised(ctx, run); err != nil {
		return err
	}
	for _, r := range run.WithParts() {
		if r.State == state.Unapplied {
			files := text.Count(r.Files, "file")
			run.Workspace.Tellf("run %s of %s lost its runner; its changes to %s are kept", r.Name, r.Tree, files)
		}
	}
	return nil
}

// LockEnded takes the lock of a run that has ended, and reads it afresh. It fails for a run that is going on.
func LockEnded(ctx context.Context, run *state.Run) (io.Closer, error) {
	// A supervisor holds the lock for hours, and another command for a moment.
	patience := time.Minute
	if run.State.Live() {
		patience = time.Second
	}
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lock, err := run.Lock(timed)
	if errors.Is(err, context.DeadlineExceeded) {
		hint := "wait for it, or end it:  agentspec stop " + run.Owner().Name
		return nil, advice.Errorf(hint, "run %s is still running", run.Name)
	}
	if err != nil {
		return nil, err
	}
	err = run.Load()
	if err == nil {
		err = settle(ctx, run)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// lockAfterOwner is [LockEnded] for what may be a part, which cannot end before its owner has.
func lockAfterOwner(ctx context.Context, run *state.Run) (io.Closer, error) {
	if owner := run.Owner(); owner != run && owner.State.Live() {
		lock, err := LockEnded(ctx, owner)
		if err != nil {
			return nil, err
		}
		lock.Close()
	}
	return LockEnded(ctx, run)
}

// holdAsShown is [holdLatest], but keeps the changes of a run that is going on as they were last shown, if they were.
func holdAsShown(ctx context.Context, run *state.Run) (release func(), err error) {
	if run.State == state.Running && !run.ShownAt.IsZero() {
		return holdEdits(ctx, run)
	}
	return holdLatest(ctx, run)
}

// holdAsItIs is [holdLatest], but leaves the record of a run that is going on as it is.
func holdAsItIs(ctx context.Context, run *state.Run) (release func(), err error) {
	if run.State == state.Running {
		return holdEdits(ctx, run)
	}
	return holdLatest(ctx, run)
}

// holdLatest locks the run against other commands, with its changes recorded as they are now.
func holdLatest(ctx context.Context, run *state.Run) (release func(), err error) {
	running, err := live.Checkpoint(ctx, run)
	if err != nil {
		return nil, err
	}
	if running {
		return holdEdits(ctx, run)
	}
	return holdEnded(ctx, run)
}

// holdEnded is [holdLatest] for a run that has ended or is about to.
func holdEnded(ctx context.Context, run *state.Run) (release func(), err error) {
	own, err := lockAfterOwner(ctx, run)
	if err != nil {
		return nil, err
	}
	if run.State == state.Unrecorded {
		if err := collectUnsupervised(ctx, run); err != nil {
			own.Close()
			return nil, err
		}
	}
	releaseEdits, err := holdEdits(ctx, run)
	if err != nil {
		own.Close()
		return nil, err
	}
	return func() {
		releaseEdits()
		own.Close()
	}, nil
}

func holdEdits(ctx context.Context, run *state.Run) (release func(), err error) {
	lock, err := run.LockEdit(ctx)
	if err != nil {
		return nil, err
	}
	return func() { lock.Close() }, nil
}

// Discard deletes a run that has ended, and its changes. Its parts stay.
func Discard(ctx context.Context, run *state.Run) error {
	lock, err := lockAfterOwner(ctx, run)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, part := range run.Parts() {
		if part.State == state.Unrecorded {
			hint := fmt.Sprintf("see to that first, with  agentspec diff %s  or  agentspec discard %[1]s", part.Name)
			return advice.Errorf(hint, "run %s holds the only copy of the changes of run %s", run.Name, part.Name)
		}
	}
	return run.Remove()
}
