package state

import (
	"cmp"
	"context"
	"os"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
)

// An apply or an undo keeps a journal while it writes. It counts once the record names it in Written.

func (run *Run) hasJournal() bool {
	_, err := os.Stat(run.Path(JournalFile))
	return err == nil
}

// tryFinishApply is for a run that another process holds. An apply of it may have been killed all the same.
func (run *Run) tryFinishApply(ctx context.Context) {
	if !run.hasJournal() {
		return
	}
	lock := flock.New(run.Path(editFile))
	defer lock.Close()
	free, _ := lock.TryLock()
	if free && run.Load() == nil {
		_ = run.finishInterruptedApply(ctx) // The next apply says what is wrong.
	}
}

// finishInterruptedApply does nothing if there is none. The caller holds the edit lock.
func (run *Run) finishInterruptedApply(ctx context.Context) error {
	if !run.hasJournal() {
		return nil
	}
	w := run.TreeWorkspace()
	if w.Gone() {
		w.Tellf("an apply or undo of run %s was interrupted, and %s is gone; agentspec apply sets it right where that is now",
			run.Name, w.Path)
		return nil
	}
	lock, err := w.LockTree(ctx, fsutil.Lock)
	if err != nil {
		return err
	}
	defer lock.Close()
	recovery, err := run.FinishApply()
	if recovery.RolledBack {
		w.Tellf("an interrupted apply or undo of run %s in %s was rolled back", run.Name, w.Path)
	}
	return err
}

// FinishApply completes or rolls back an apply or an undo, according to whether the record names it.
// The caller holds the edit lock and the tree's lock.
func (run *Run) FinishApply() (apply.Recovery, error) {
	// The first release named a transaction by the commit that it applied.
	committed := cmp.Or(run.Written, apply.Transaction(run.Applied))
	recovery, err := apply.Recover(string(run.Tree), run.Path(JournalFile), committed)
	if len(recovery.SetAside) > 0 {
		run.Workspace.Tellf("what you edited since then is kept in %s", text.Some(recovery.SetAside))
	}
	if recovery.Stranded {
		run.Workspace.Tellf("an interrupted apply or undo of run %s in %s cannot be rolled back, since its directory of old files "+
			"was deleted; the work tree may hold part of it, and the same command does the rest", run.Name, run.Tree)
	}
	if err == nil {
		run.SetIdle()
	}
	return recovery, err
}
