package runner

import (
	"context"
	"errors"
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
		// If recording is what killed the last process, it is not tried again by every command.
		rec.Commands, rec.State = nil, Unrecorded
		if err := errors.Join(run.save(), run.collect(ctx)); err != nil {
			return err
		}
		if rec.State == Unapplied {
			r.notifyf("run %s of %s lost its runner; its changes to %s are kept", rec.Name, rec.Workspace, text.Count(rec.Files, "file"))
		}
	}
	if _, err := os.Stat(run.path(journalFile)); err == nil {
		if _, err := os.Stat(r.workspace); err != nil {
			run.markIdle()
			r.notifyf("an apply of run %s was interrupted, and %s is gone; if you move it back, agentspec apply there sets it right", rec.Name, r.workspace)
			return nil
		}
		tree, err := r.lockTree(ctx, (*flock.Flock).TryLockContext)
		if err != nil {
			return err
		}
		defer tree.Close()
	}
	recovery, err := run.endApply()
	if recovery.RolledBack {
		r.notifyf("an interrupted apply of run %s in %s was rolled back", rec.Name, rec.Workspace)
	}
	return err
}

// endApply completes or undoes an apply, according to what the stored record says has been applied.
func (run *Run) endApply() (apply.Recovery, error) {
	rec := &run.record
	recovery, err := apply.Recover(string(rec.Workspace), run.path(journalFile), rec.Applied)
	if len(recovery.SetAside) > 0 {
		run.runner.notifyf("what you edited since that apply is kept in %s", text.Some(recovery.SetAside))
	}
	if recovery.Stranded {
		run.runner.notifyf("an interrupted apply of run %s in %s cannot be rolled back, since its directory of old files was deleted; "+
			"the work tree may hold part of it, and  agentspec apply %[1]s  brings the rest", rec.Name, rec.Workspace)
	}
	if err == nil {
		err = run.dropCopy()
	}
	if err == nil {
		run.markIdle()
	}
	return recovery, err
}

// acquire locks a run that has ended, and reads it afresh.
func (run *Run) acquire(ctx context.Context) (*flock.Flock, error) {
	// A runner holds the lock for hours, and another command for a moment.
	patience := time.Minute
	if run.live() {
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
