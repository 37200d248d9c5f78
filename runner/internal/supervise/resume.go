package supervise

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// reopen takes the run to resume, and its parts, for as long as this one lasts.
func (r *run) reopen(ctx context.Context) error {
	record, err := r.workspace().Find(r.job.Resume)
	if err != nil {
		return err
	}
	if record.IsPart() {
		return advice.Errorf("resume run "+record.OwnerName, "run %s holds only a mount's changes", r.job.Resume)
	}
	if err := r.lockAndTrack(ctx, record); err != nil {
		return err
	}
	for _, part := range record.Parts() {
		if err := r.lockAndTrack(ctx, part); err != nil {
			return err
		}
	}
	if _, err := os.Lstat(string(record.Volume())); err != nil || record.Unprepared {
		return advice.Errorf("start a new one", "run %s has no workspace to go on with", r.job.Resume)
	}
	r.record = record
	if r.job.Sync && record.State == state.Unrecorded { // The merge needs all of the agent's work.
		return r.collect(ctx, nil, nil)
	}
	return nil
}

func (r *run) lockAndTrack(ctx context.Context, record *state.Run) error {
	lock, err := changes.LockEnded(ctx, record)
	if err != nil {
		return err
	}
	r.closeLater(lock)
	r.track(record)
	return nil
}

// loadBaseline reads that of a resumed run, and refuses if the spec no longer grants what the run was given.
func (r *run) loadBaseline(ctx context.Context) error {
	baseline, err := workspace.Load(r.record.Store())
	if err != nil {
		return err
	}
	r.trees[0].baseline = baseline
	excess, err := baseline.Exceeds(ctx, r.job.copied(), r.record.Store())
	if excess != "" {
		return advice.Errorf("apply it, and start a new one", "run %s has %s, which the spec now keeps out", r.record.Name, excess)
	}
	return err
}
