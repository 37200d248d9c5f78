package runner

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
	"github.com/agentspec/agentspec/targets/artifact"
)

// slowRecording is how long recording may take before the user is told of it.
const slowRecording = 3 * time.Second

func (run *Run) copyDir() string { return run.path(sandboxDir, artifact.WorkspaceDir) }

// collect records the changes of a sandbox that has ended. If that fails, the copy is kept.
func (run *Run) collect(ctx context.Context) error {
	rec := &run.record
	rec.Commands, rec.State = nil, Unrecorded
	if rec.Ended.IsZero() {
		rec.Ended = time.Now()
	}
	// The signal that ended the command must not end this, but a further one may.
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	defer time.AfterFunc(slowRecording, func() { run.runner.notifyf("recording the changes of run %s", rec.Name) }).Stop()
	err := run.recordCopy(ctx)
	if err != nil {
		err = &advice.Error{
			Err:  fmt.Errorf("cannot record the changes of run %s: %w", rec.Name, err),
			Hint: fmt.Sprintf("nothing is lost: remove the cause in %s (run nothing there, not even git), then  agentspec diff %s", run.copyDir(), rec.Name),
		}
	}
	if saveErr := run.save(); saveErr != nil {
		return errors.Join(err, saveErr) // it stays active, and the next command tries again
	}
	dropErr := run.dropCopy()
	run.markIdle()
	return errors.Join(err, dropErr)
}

func (run *Run) recordCopy(ctx context.Context) error {
	rec := &run.record
	baseline, err := workspace.Load(run.path(baselineFile))
	if err != nil {
		return err
	}
	result, err := baseline.Record(ctx, run.copyDir(), run.store())
	if err != nil {
		return err
	}
	changes, err := run.store().Changes(ctx, rec.Baseline, result.Commit)
	if err == nil && len(changes) > 0 {
		err = errors.Join(run.store().Sync(), run.findSecrets(ctx, changes))
	}
	if err != nil {
		return err
	}
	rec.Result, rec.Applied, rec.Files, rec.State = result.Commit, rec.Baseline, len(changes), Unapplied
	if len(changes) == 0 {
		rec.Result, rec.State = rec.Baseline, Unchanged
	}
	if run.stream != nil { // they stayed in the sandbox
		result.Ignored, result.Special = run.stream.Left.Ignored, run.stream.Left.Special
	}
	if len(result.Ignored) > 0 {
		rec.LeftOut = append(rec.LeftOut, "left out as ignored: "+text.Some(result.Ignored))
		// A file may have been moved to an ignored name, or meant to be ignored no more.
		rec.KeepCopy = run.stream == nil && slices.ContainsFunc(changes, func(c store.Change) bool { return c.New.Mode == store.Absent || path.Base(c.Path) == ".gitignore" })
	}
	if len(result.Special) > 0 {
		rec.LeftOut = append(rec.LeftOut, "left out, since a patch cannot hold a socket, a named pipe, a .git or a name that this disk takes for another: "+text.Some(result.Special))
	}
	return nil
}

// LeftOut words what the sandbox left that is not among the run's changes.
func (run *Run) LeftOut() []string {
	if !run.record.KeepCopy {
		return run.record.LeftOut
	}
	return append(slices.Clone(run.record.LeftOut), "until the run is dropped, you can copy that from "+run.copyDir()+" (run nothing there, not even git)")
}

// dropCopy removes what a run with nothing left to apply does not need.
func (run *Run) dropCopy() error {
	var err error
	if run.record.State == Unchanged {
		err = fsutil.RemoveAll(run.path(storeDir))
	}
	if run.record.State == Unchanged || run.record.State == Applied && !run.record.KeepCopy {
		err = errors.Join(err, fsutil.RemoveAll(run.path(sandboxDir)), fsutil.RemoveAll(run.path(baselineFile)))
	}
	return err
}
