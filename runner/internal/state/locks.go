package state

import (
	"context"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A LockMode is [fsutil.Lock] or [fsutil.LockShared].
type LockMode func(context.Context, string) (*flock.Flock, error)

// LockTree is held alone to write the work tree, and shared to copy it. It fails if the work tree is gone from its path.
func (w Workspace) LockTree(ctx context.Context, mode LockMode) (*flock.Flock, error) {
	return w.lock(ctx, "tree.lock", mode)
}

func (w Workspace) lock(ctx context.Context, name string, mode LockMode) (*flock.Flock, error) {
	if err := w.CheckPresent(); err != nil {
		return nil, err
	}
	err := os.MkdirAll(w.runsDir(), 0o700)
	if err == nil {
		err = dirs.ReadHome(w.Dir).Claim(w.Path)
	}
	if err != nil {
		return nil, advice.Wrap(err, "set AGENTSPEC_HOME to a directory that you can write")
	}
	return mode(ctx, filepath.Join(w.Dir, name))
}

// Lock waits for the run's lock.
func (run *Run) Lock(ctx context.Context) (*flock.Flock, error) {
	return fsutil.Lock(ctx, run.Path(lockFile))
}

// IfDone calls act with the lock held, if no one else holds the run and it has nothing left to apply.
func (run *Run) IfDone(act func()) {
	lock := flock.New(run.Path(lockFile))
	defer lock.Close()
	if free, _ := lock.TryLock(); !free {
		return
	}
	if run.Load() == nil && run.State.Done() {
		act()
	}
}

// LockEdit takes the edit lock and reads the record afresh, having finished any apply that was interrupted.
func (run *Run) LockEdit(ctx context.Context) (*flock.Flock, error) {
	lock, err := fsutil.Lock(ctx, run.Path(editFile))
	if err != nil {
		return nil, err
	}
	err = run.Load()
	if err == nil {
		err = run.finishInterruptedApply(ctx)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// Edit changes and saves the record of a run that another process may be applying meanwhile.
func (run *Run) Edit(ctx context.Context, change func() error) error {
	lock, err := run.LockEdit(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := change(); err != nil {
		return err
	}
	return run.Save()
}
