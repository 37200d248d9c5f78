package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/dirs"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/workspace"
	"github.com/agentspec/agentspec/targets/artifact"
)

// activeDir holds a symlink to each run that some process is at work on, and runs that are being deleted.
func activeDir(d dirs.Dirs) string { return filepath.Join(d.State, "active") }

const trashSuffix = ".trash"

// Recover finishes what killed processes left, in any workspace: it stops
// their sandboxes, records their changes, and undoes their unfinished applies.
func Recover(ctx context.Context, notify Notify) {
	d, err := dirs.Find()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(activeDir(d))
	for _, e := range entries {
		link := filepath.Join(activeDir(d), e.Name())
		run := &Run{runner: &Runner{dirs: d, notify: notify}, dir: fsutil.RealPath(link)}
		l := flock.New(run.path(lockFile))
		if free, err := l.TryLock(); !free && !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := run.load(); strings.HasSuffix(link, trashSuffix) || errors.Is(err, fs.ErrNotExist) || err == nil && run.record.ID != e.Name() {
			_ = fsutil.RemoveAll(link)
		} else if err == nil {
			run.runner.workspace = string(run.record.Workspace)
			if err := run.settle(ctx); err != nil {
				run.runner.notifyf("run %s of %s needs attention: %v", run.record.Name, run.record.Workspace, err)
			}
		}
		l.Close()
	}
}

// settle brings a run whose lock has just been taken to rest.
func (run *Run) settle(ctx context.Context) error {
	rec, r := &run.record, run.runner
	switch rec.State {
	case Preparing:
		return run.remove()
	case Running:
		if rec.Commands != nil {
			sandbox.Remove(run.path(sandboxDir), *rec.Commands)
		}
		if _, err := run.collect(ctx); err != nil {
			return err
		}
		if rec.State == Unapplied {
			r.notifyf("run %s of %s lost its runner; its changes to %s are kept", rec.Name, rec.Workspace, text.Count(rec.Files, "file"))
		}
	}
	recovery, err := run.endApply()
	if recovery.RolledBack {
		r.notifyf("an interrupted apply of run %s in %s was rolled back", rec.Name, rec.Workspace)
	}
	return err
}

// endApply completes or undoes an apply, according to what the stored record says has been applied.
func (run *Run) endApply() (apply.Recovery, error) {
	recovery, err := apply.Recover(string(run.record.Workspace), run.path(journalFile), run.record.Applied)
	if len(recovery.SetAside) > 0 {
		run.runner.notifyf("what you edited since that apply is kept in %s", text.Some(recovery.SetAside))
	}
	if err == nil {
		err = run.dropCopy()
	}
	if err == nil {
		run.markIdle()
	}
	return recovery, err
}

// dropCopy removes what a run with nothing left to apply does not need.
func (run *Run) dropCopy() error {
	var err error
	if run.record.State == Unchanged {
		err = fsutil.RemoveAll(run.path(storeDir))
	}
	if run.record.State == Unchanged || run.record.State == Applied {
		err = errors.Join(err, fsutil.RemoveAll(run.path(sandboxDir)), fsutil.RemoveAll(run.path(baselineFile)))
	}
	return err
}

// collect records the changes of a sandbox that has ended. If that fails, the copy is kept.
func (run *Run) collect(ctx context.Context) (workspace.Result, error) {
	rec, copyDir := &run.record, run.path(sandboxDir, artifact.WorkspaceDir)
	rec.Commands, rec.State = nil, Unrecorded
	if rec.Ended.IsZero() {
		rec.Ended = time.Now()
	}
	result, err := run.recordCopy(context.WithoutCancel(ctx), copyDir)
	if err != nil {
		err = &advice.Error{
			Err:  fmt.Errorf("cannot record the changes of run %s: %w", rec.Name, err),
			Hint: fmt.Sprintf("nothing is lost: remove the cause in %s (run nothing there, not even git), then  agentspec diff %s", copyDir, rec.Name),
		}
	}
	if saveErr := run.save(); saveErr != nil {
		return result, errors.Join(err, saveErr) // it stays active, and the next command tries again
	}
	dropErr := run.dropCopy()
	run.markIdle()
	return result, errors.Join(err, dropErr)
}

func (run *Run) recordCopy(ctx context.Context, dir string) (workspace.Result, error) {
	rec := &run.record
	baseline, err := workspace.Load(run.path(baselineFile))
	if err != nil {
		return workspace.Result{}, err
	}
	result, err := baseline.Record(ctx, dir, run.store())
	if err != nil {
		return result, err
	}
	changes, err := run.store().Changes(ctx, rec.Baseline, result.Commit)
	if err == nil && len(changes) > 0 {
		err = run.store().Sync()
	}
	if err != nil {
		return result, err
	}
	rec.Result, rec.Applied, rec.Files, rec.State = result.Commit, rec.Baseline, len(changes), Unapplied
	if len(changes) == 0 {
		rec.Result, rec.State = rec.Baseline, Unchanged
	}
	return result, nil
}

// acquire locks a run that has ended, and reads it afresh.
func (run *Run) acquire(ctx context.Context) (*flock.Flock, error) {
	// A runner holds the lock for hours, and another command for a moment.
	patience := time.Minute
	if run.record.State == Preparing || run.record.State == Running {
		patience = time.Second
	}
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l, err := lock(timed, run.path(lockFile))
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, advice.Errorf("wait for it to end", "run %s is still running", run.record.Name)
	} else if err != nil {
		return nil, err
	}
	if err = run.load(); err == nil {
		err = run.settle(ctx)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Discard deletes the run and its changes.
func (run *Run) Discard(ctx context.Context) error {
	l, err := run.acquire(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	return run.remove()
}
