package supervise

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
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
	excess, err := baseline.Exceeds(ctx, r.job.Artifact.Run.Workspace, r.record.Store())
	if excess != "" {
		return advice.Errorf("apply it, and start a new one", "run %s has %s, which the spec now keeps out", r.record.Name, excess)
	}
	return err
}

// sync brings into the sandbox what the user has changed since the run last saw the work tree.
func (r *run) sync(ctx context.Context, g sandbox.Guest) error {
	defer r.stage(ctx, "sync")()
	t := r.trees[0]
	return t.Edit(ctx, func() error {
		now, err := r.captureWorkTree(ctx)
		if err != nil {
			return err
		}
		edits, err := t.Store().Changes(ctx, t.Seen, now)
		if err != nil || len(edits) == 0 {
			return err
		}
		merged, err := changes.MergeEdits(ctx, t.Run, edits)
		if err != nil {
			return err
		}
		defer merged.Close()
		for _, e := range edits {
			if e.New.Mode != store.Absent {
				t.baseline.Sync(e.Path)
			}
		}
		if err := t.baseline.Save(t.Store()); err != nil {
			return err
		}
		order := channel.FileOrder{Lay: r.main.Launch.Root.Path(inside.Workspace)}
		if err := workspace.SendArchive(g.Files, order, merged.WriteLayer); err != nil {
			return err
		}
		t.NoteSync()
		// The user's edits, and all that has been applied, are no longer the agent's changes.
		t.Applied, err = t.Store().With(ctx, t.Applied, edits)
		if err != nil {
			return err
		}
		t.Baseline = t.Applied
		t.Seen = now
		if r.repo.Top != "" {
			t.Head = headOf(ctx, r.repo)
		}
		r.workspace().Tellf("brought in your changes to %s", text.Count(len(edits), "file"))
		return nil
	})
}

// captureWorkTree puts the user's files, as they are now, into the run's store.
func (r *run) captureWorkTree(ctx context.Context) (store.OID, error) {
	lock, err := r.workspace().LockTree(ctx, fsutil.LockShared)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	src := workspace.Source{Dir: r.workspace().Path, Repo: r.repo, Spec: r.job.Artifact.Run.Workspace}
	return workspace.Capture(ctx, src, r.record.Store())
}
