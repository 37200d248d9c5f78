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

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// activeDir holds a symlink to each run that some process is at work on, and runs that are being deleted.
func activeDir(d dirs.Dirs) string { return filepath.Join(d.State, "active") }

const trashSuffix = ".trash"

// Recover finishes what killed processes left, in any workspace: it stops
// their sandboxes, records their changes, and undoes their unfinished applies.
// Call it at the start of a program. What it finds, and cannot mend, goes to notify, as in [New].
func Recover(ctx context.Context, notify func(message string)) {
	d, err := dirs.Find()
	if err != nil {
		return
	}
	(&Runner{dirs: d, notify: orSilent(notify)}).Recover(ctx)
}

// Recover is the package's [Recover] for the state directory that r was opened with.
func (r *Runner) Recover(ctx context.Context) {
	d, notify := r.dirs, r.notify
	entries, _ := os.ReadDir(activeDir(d))
	for _, e := range entries {
		link := filepath.Join(activeDir(d), e.Name())
		dir := fsutil.RealPath(link)
		run := &Run{runner: &Runner{dirs: d, notify: orSilent(notify), state: filepath.Dir(filepath.Dir(dir))}, dir: dir}
		l := flock.New(run.path(lockFile))
		if free, err := l.TryLock(); !free && !errors.Is(err, fs.ErrNotExist) {
			run.recoverApply(ctx)
			continue
		}
		if err := run.load(); strings.HasSuffix(link, trashSuffix) || errors.Is(err, fs.ErrNotExist) || err == nil && run.record.ID != e.Name() {
			_ = fsutil.RemoveAll(link)
		} else if err == nil {
			if err := run.settle(ctx); err != nil {
				run.runner.notifyf("run %s of %s needs attention: %v", run.record.Name, run.tree(), err)
			}
		}
		l.Close()
	}
}

// recoverApply is for a run that another process holds. An apply of it may have been killed all the same.
func (run *Run) recoverApply(ctx context.Context) {
	if _, err := os.Stat(run.path(journalFile)); err != nil {
		return
	}
	l := flock.New(run.path(editFile))
	defer l.Close()
	if free, _ := l.TryLock(); free && run.load() == nil {
		_ = run.settleApply(ctx) // the next apply says what is wrong
	}
}

// settle brings a run whose lock has just been taken to rest.
func (run *Run) settle(ctx context.Context) error {
	rec := &run.record
	switch {
	case rec.State == Preparing:
		return run.remove()
	case rec.State == Running && rec.Owner != "" && run.owner().record.State == Running:
		return nil // that is settled first, and with it this
	case rec.State == Running:
		if rec.Commands != nil {
			sandbox.Remove(run.sandboxDir(), *rec.Commands)
		}
		// If recording is what killed the last process, it is not tried again by every command.
		rec.Commands, rec.State = nil, Unrecorded
		if err := run.save(); err != nil {
			return err
		}
		if err := run.collect(ctx, nil, nil); err != nil {
			return err
		}
		for _, r := range run.family() {
			if r.record.State == Unapplied {
				run.runner.notifyf("run %s of %s lost its runner; its changes to %s are kept", r.record.Name, r.tree(), text.Count(r.record.Files, "file"))
			}
		}
	}
	l, err := run.lockEdit(ctx)
	if err == nil {
		l.Close()
		run.markIdle()
	}
	return err
}

// settleApply finishes one that was interrupted. The caller holds the edit lock.
func (run *Run) settleApply(ctx context.Context) error {
	if _, err := os.Stat(run.path(journalFile)); err != nil {
		return nil //nolint:nilerr // there is none
	}
	name, r := run.record.Name, run.treeRunner()
	if _, err := os.Stat(run.tree()); err != nil {
		r.notifyf("an apply of run %s was interrupted, and %s is gone; if you move it back, agentspec apply there sets it right", name, run.tree())
		return nil //nolint:nilerr // nothing more can be done
	}
	tree, err := r.lockTree(ctx, fsutil.Lock)
	if err != nil {
		return err
	}
	defer tree.Close()
	recovery, err := run.endApply()
	if recovery.RolledBack {
		r.notifyf("an interrupted apply of run %s in %s was rolled back", name, run.tree())
	}
	return err
}

// endApply completes or undoes an apply, according to what the stored record says has been applied.
func (run *Run) endApply() (apply.Recovery, error) {
	rec := &run.record
	recovery, err := apply.Recover(run.tree(), run.path(journalFile), rec.Applied)
	if len(recovery.SetAside) > 0 {
		run.runner.notifyf("what you edited since that apply is kept in %s", text.Some(recovery.SetAside))
	}
	if recovery.Stranded {
		run.runner.notifyf("an interrupted apply of run %s in %s cannot be rolled back, since its directory of old files was deleted; "+
			"the work tree may hold part of it, and  agentspec apply %[1]s  brings the rest", rec.Name, rec.Workspace)
	}
	if err == nil {
		run.markIdle()
	}
	return recovery, err
}

// acquire locks a run that has ended, and reads it afresh.
func (run *Run) acquire(ctx context.Context) (*flock.Flock, error) {
	if owner := run.owner(); owner != run && owner.live() {
		l, err := owner.acquireOwn(ctx)
		if err != nil {
			return nil, err
		}
		l.Close()
	}
	return run.acquireOwn(ctx)
}

func (run *Run) acquireOwn(ctx context.Context) (*flock.Flock, error) {
	// A runner holds the lock for hours, and another command for a moment.
	patience := time.Minute
	if run.live() {
		patience = time.Second
	}
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l, err := fsutil.Lock(timed, run.path(lockFile))
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, advice.Errorf("wait for it, or end it:  agentspec stop "+run.owner().record.Name, "run %s is still running", run.record.Name)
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

// hold locks the run against other commands, with its changes recorded. Of one that is going
// on, those are as they are now; or, unless fresh, as they were last shown.
func (run *Run) hold(ctx context.Context, fresh bool) (release func(), err error) {
	going := run.record.State == Running && !fresh && !run.record.Shown.IsZero()
	if !going {
		if going, err = run.checkpoint(ctx); err != nil {
			return nil, err
		}
	}
	own := flock.New("")
	if !going {
		if own, err = run.acquire(ctx); err != nil {
			return nil, err
		}
		if run.record.State == Unrecorded {
			err = run.collect(ctx, nil, nil)
		}
	}
	var edit *flock.Flock
	if err == nil {
		edit, err = run.lockEdit(ctx)
	}
	if err != nil {
		own.Close()
		return nil, err
	}
	return func() { edit.Close(); own.Close() }, nil
}

// Discard deletes the run and its changes. It fails for one that is going on. Its [Run.Parts] stay.
func (run *Run) Discard(ctx context.Context) error {
	l, err := run.acquire(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	for _, part := range run.Parts() {
		if name := part.record.Name; part.record.State == Unrecorded {
			return advice.Errorf("see to that first, with  agentspec diff "+name+"  or  agentspec discard "+name, "run %s holds the only copy of the changes of run %s", run.record.Name, name)
		}
	}
	return run.remove()
}
