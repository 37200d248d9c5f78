package changes

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A tally is the latest count of a running sandbox's changed files.
type tally struct {
	files  int
	at     time.Time        // when they were read, which is done only if they may have changed
	glance workspace.Glance // from just before the files were read, if one was taken
}

// Counted returns how many files the run had changed when r last read them, and when that was. The time is zero if r never has.
func (r *Recorder) Counted() (files int, at time.Time) { return r.tally.files, r.tally.at }

// Count counts the changed files of a run that is going on. It leaves the record and the checkpoints as they are.
// If no file has changed since the last count, it only lists them.
func (r *Recorder) Count(ctx context.Context, baseline *workspace.Baseline) error {
	glance := baseline.Glance(ctx, r.Volume(), r.Store())
	if glance.SameAs(r.tally.glance) {
		return nil
	}
	run := *r.Run
	lock, err := run.LockEdit(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	baseline, err = workspace.Load(run.Store())
	if err != nil {
		return err
	}
	baseline.Assume(r.earlier.unchangedAt(glance))
	unsaved := &Recorder{Run: &run}
	result, err := baseline.Record(ctx, run.Volume(), run.Store(), true, unsaved.given()...)
	if err != nil {
		return err
	}
	changed, err := run.Store().Changes(ctx, run.Baseline, result.Commit)
	if err != nil {
		return err
	}
	r.tally = tally{at: time.Now(), files: len(changed), glance: glance}
	return nil
}
