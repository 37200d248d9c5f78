package state

import (
	"context"
	"os"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
)

// An apply keeps a journal while it writes. The record says whether it counts: it does once Applied names its commit.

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
		w.Tellf("an apply of run %s was interrupted, and %s is gone; agentspec apply sets it right where that is now",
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
		w.Tellf("an interrupted apply of run %s in %s was rolled back", run.Name, w.Path)
	}
	return err
}

// FinishApply completes or undoes an apply, according to what the record says has been applied.
// The caller holds the edit lock and the tree's lock.
func (run *Run) FinishApply() (apply.Recovery, error) {
	recovery, err := apply.Recover(string(run.Tree), run.Path(JournalFile), run.Applied)
	if len(recovery.SetAside) > 0 {
		run.Workspace.Tellf("what you edited since that apply is kept in %s", text.Some(recovery.SetAside))
	}
	if recovery.Stranded {
		run.Workspace.Tellf("an interrupted apply of run %s in %s cannot be rolled back, since its directory of old files "+
			"was deleted; the work tree may hold part of it, and  agentspec apply %[1]s  brings the rest", run.Name, run.Tree)
	}
	if err == nil {
		run.SetIdle()
	}
	return recovery, err
}
