package changes

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A quietRecording is one that is made only for a checkpoint. It leaves the record as it is, and so what an apply writes.
// The next one reads only what has changed since.
type quietRecording struct {
	glance  workspace.Glance // from just before the files were read
	changes []store.Change
	commits []workspace.Commit
	leaks   map[string]string // as in the record
}

// unchangedAt returns the changed files that a later glance finds as they were.
func (q quietRecording) unchangedAt(later workspace.Glance) map[string]store.Entry {
	unchanged := map[string]store.Entry{}
	for _, c := range q.changes {
		if c.New.Mode != store.Absent && later.HasAsBefore(q.glance, c.Path) {
			unchanged[c.Path] = c.New
		}
	}
	return unchanged
}

// KeepIfChanged makes a checkpoint of a run that is going on, if its files or its commits have changed since the last call.
// If they have not, it only lists the files.
func (r *Recorder) KeepIfChanged(ctx context.Context, baseline *workspace.Baseline) error {
	glance := baseline.Glance(ctx, r.Volume(), r.Store())
	if glance.SameAs(r.earlier.glance) {
		return nil
	}
	return r.keepQuietly(ctx, glance, false)
}

// KeepNow makes sure that the latest checkpoint of a run that is going on is how it stands now.
func (r *Recorder) KeepNow(ctx context.Context, baseline *workspace.Baseline) error {
	r.earlier.changes = nil // A write through a mapping may change no stamp, so every file is read again.
	return r.keepQuietly(ctx, baseline.Glance(ctx, r.Volume(), r.Store()), true)
}

func (r *Recorder) keepQuietly(ctx context.Context, glance workspace.Glance, evenUnchanged bool) error {
	earlier := r.earlier
	r.earlier = quietRecording{} // After a failure, nothing is taken for known.
	run := *r.Run
	lock, err := run.LockEdit(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	unsaved := &Recorder{Run: &run, Vault: r.Vault}
	baseline, err := workspace.Load(run.Store())
	if err != nil {
		return err
	}
	next, err := unsaved.recordQuietly(ctx, baseline, glance, earlier)
	if err != nil {
		return err
	}
	if err := unsaved.keep(ctx, baseline, evenUnchanged); err != nil {
		return err
	}
	r.earlier = next
	r.tally = tally{at: time.Now(), files: len(next.changes), glance: glance}
	return nil
}

// recordQuietly sets the fields of the record that a checkpoint takes.
func (r *Recorder) recordQuietly(
	ctx context.Context, baseline *workspace.Baseline, glance workspace.Glance, earlier quietRecording,
) (quietRecording, error) {
	unchanged := earlier.unchangedAt(glance)
	searched := map[string]string{} // A file that holds no secret has an empty mark.
	for _, c := range earlier.changes {
		if _, same := unchanged[c.Path]; same {
			searched[leakKey(c)] = earlier.leaks[leakKey(c)]
		}
	}
	baseline.Assume(unchanged)
	result, err := baseline.Record(ctx, r.Volume(), r.Store(), true, r.given()...)
	if err != nil {
		return quietRecording{}, err
	}
	next := quietRecording{glance: glance, commits: earlier.commits}
	next.changes, err = r.Store().Changes(ctx, r.Baseline, result.Commit)
	if err != nil {
		return quietRecording{}, err
	}
	if glance.Head != earlier.glance.Head {
		next.commits, err = result.Commits()
		if err != nil { // As in any recording, the files are kept without them.
			next.commits = nil
		}
	}
	r.Result = result.Commit
	r.Commits = slices.Clone(next.commits)
	maps.Copy(searched, r.Leaks)
	r.Leaks = searched
	if err := r.findSecrets(ctx, result.Commit, slices.Clone(next.changes), r.Commits); err != nil {
		return quietRecording{}, err
	}
	maps.DeleteFunc(r.Leaks, func(_, mark string) bool { return mark == "" })
	next.leaks = r.Leaks
	return next, nil
}
