package changes

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// writeTree changes the work tree and, through note, the record: both or neither. It commits when the record is saved.
// The caller holds the edit lock and the tree's lock, and after a success calls [finishWriting].
func writeTree(ctx context.Context, run *state.Run, writes *apply.Plan, note func()) error {
	transaction := apply.NewTransaction()
	err := run.SetActive()
	if err == nil {
		err = writes.Write(ctx, run.Path(state.JournalFile), transaction)
	}
	if err == nil {
		note()
		run.Written = transaction
		err = run.Save()
	}
	if err == nil {
		return nil
	}
	err = explainWriteError(err)
	// Only the stored record can say whether to complete or to roll back.
	if loadErr := run.Load(); loadErr != nil {
		return errors.Join(err, loadErr)
	}
	rollbackErr := finishWriting(run)
	return errors.Join(err, rollbackErr)
}

// finishWriting removes the journal and the old files.
func finishWriting(run *state.Run) error {
	_, err := run.FinishApply()
	return err
}

func explainWriteError(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return advice.Wrap(err, "make that file's directory writable, and try again")
	case errors.Is(err, syscall.EBUSY):
		return advice.Wrap(err, "a file that is itself a mount point cannot be replaced; unmount it, or skip it")
	}
	return err
}
