// Package changes records what a sandbox changed, lists it, and brings it to the user's work tree or to a branch.
// It also finishes the runs whose supervisor was killed.
//
// [Collect] records, [List] and [Patch] show, [Apply] writes, and [Recover] mends.
package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// slowRecording is how long recording may take before the user is told of it.
const slowRecording = 3 * time.Second

// A Recorder records the changes of a run or of a part. Only the run's own supervisor can set the other fields.
type Recorder struct {
	*state.Run
	Vault  *secret.Vault     // without it, no change can be searched for secrets
	Stream *workspace.Stream // set if the sandbox does not see the host's files

	earlier quietRecording // what was found for the last checkpoint that no one was shown
	tally   tally
}

// collectUnsupervised is [Collect] for a run whose supervisor is gone.
func collectUnsupervised(ctx context.Context, run *state.Run) error {
	var recorders []*Recorder
	for _, r := range run.WithParts() {
		recorders = append(recorders, &Recorder{Run: r})
	}
	return Collect(ctx, recorders, nil, nil)
}

// Collect records the last changes of a run, which comes first, and of its parts. If that fails, their files are kept.
// exit is the command's status, or nil if that is not known. lost holds notices of work that never reached the host.
func Collect(ctx context.Context, recorders []*Recorder, exit *int, lost []string) error {
	defer debug.Stage(ctx, "record the changes")()
	owner := recorders[0]
	w, name := owner.Workspace, owner.Name
	slow := time.AfterFunc(slowRecording, func() { w.Tellf("recording the changes of run %s", name) })
	defer slow.Stop()
	var errs []error
	for _, r := range recorders {
		// The record is saved even if the recording fails or is interrupted.
		err := r.Edit(context.WithoutCancel(ctx), func() error {
			if r != owner && r.State != state.Running {
				return nil
			}
			r.Exit = cmp.Or(exit, r.Exit)
			r.Lost = append(r.Lost, lost...)
			r.Unprepared = owner.Unprepared
			errs = append(errs, r.recordLast(ctx))
			return nil
		})
		if err != nil { // It stays active, and the next command tries again.
			errs = append(errs, err)
			continue
		}
		r.SetIdle()
	}
	return errors.Join(errs...)
}

// recordLast ends the run. The caller holds the edit lock, and saves the record.
func (r *Recorder) recordLast(ctx context.Context) error {
	if err := r.End(); err != nil {
		return err
	}
	wasShown := !r.ShownAt.IsZero()
	shown := r.Result
	r.ShownAt = time.Time{}
	if r.Unprepared {
		if err := r.NeverBegan(); err != nil {
			return err
		}
		return r.RemoveSandboxDirs()
	}
	if err := r.record(ctx, false); err != nil {
		remedy := fmt.Sprintf("remove the cause in %s (run nothing there, not even git)", r.Volume().Top())
		if fsutil.DiskFull(err) {
			remedy = "make room, as with  agentspec prune"
		}
		hint := fmt.Sprintf("nothing is lost: %s, then  agentspec diff %s", remedy, r.Name)
		return advice.Errorf(hint, "cannot record the changes of run %s: %w", r.Name, err)
	}
	r.ChangedSinceShown = wasShown && r.Result != shown
	return r.Recorded()
}

// Checkpoint records the changes so far of a run that is going on, for the user to see.
func (r *Recorder) Checkpoint(ctx context.Context) error {
	return r.Edit(ctx, func() error {
		if !r.State.Live() {
			return control.ErrNotRunning
		}
		r.ShownAt = time.Now()
		return r.record(ctx, true)
	})
}

// Rebase makes what prepare wrote no change of the agent's. It reports whether git would track some of that.
func (r *Recorder) Rebase(ctx context.Context) (tracked bool, err error) {
	const maxPreparedPaths = 1000
	err = r.Edit(ctx, func() error {
		result, _, err := r.commitFiles(ctx, true)
		if err != nil {
			return err
		}
		written, err := r.Store().Changes(ctx, r.Baseline, result.Commit)
		if err != nil {
			return err
		}
		tracked = len(written) > 0
		r.Baseline = result.Commit
		r.Applied = result.Commit
		r.Unprepared = false
		ignored := slices.Clone(result.Ignored)
		for _, k := range result.KeptOut {
			ignored = append(ignored, k.Path)
		}
		r.PreparedPaths = ignored[:min(len(ignored), maxPreparedPaths)]
		return nil
	})
	return tracked, err
}

// commitFiles puts the sandbox's files into the store. running says that they may be changing meanwhile.
func (r *Recorder) commitFiles(ctx context.Context, running bool) (workspace.Result, *workspace.Baseline, error) {
	baseline, err := workspace.Load(r.Store())
	if err != nil {
		return workspace.Result{}, nil, err
	}
	result, err := baseline.Record(ctx, r.Volume(), r.Store(), running, r.given()...)
	if r.Stream != nil { // These stayed in the sandbox.
		result.Ignored = append(result.Ignored, r.Stream.Left.Ignored...)
		result.Special = r.Stream.Left.Special
	}
	return result, baseline, err
}

// given returns the commits whose files the user has, in the work tree or on a branch, or that prepare wrote.
// If a new ignore rule hid such a file, it would look deleted.
func (r *Recorder) given() []store.OID {
	latest := map[string]store.OID{}
	for _, round := range r.Rounds {
		latest[round.Branch] = round.After
	}
	return slices.AppendSeq([]store.OID{r.Baseline, r.Applied, r.Branched}, maps.Values(latest))
}

// record brings the record up to what the sandbox's files are now. After a failure it is as it was.
func (r *Recorder) record(ctx context.Context, running bool) error {
	objects := r.Store()
	result, baseline, err := r.commitFiles(ctx, running)
	if err != nil {
		return err
	}
	all, err := objects.Changes(ctx, r.Baseline, result.Commit)
	if err != nil {
		return err
	}
	pending := all
	if r.Applied != r.Baseline {
		pending, err = objects.Changes(ctx, r.Applied, result.Commit)
		if err != nil {
			return err
		}
	}
	commits, commitsErr := result.Commits()
	if commitsErr != nil {
		commits = nil
	}
	if len(all)+len(pending)+len(commits)+len(r.Syncs) > 0 {
		if err := objects.Sync(); err != nil {
			return err
		}
		if err := r.findSecrets(ctx, result.Commit, slices.Concat(all, pending), commits); err != nil {
			return err
		}
	}
	r.Result = result.Commit
	r.Commits = commits
	r.Files = len(all)
	r.Pending = len(pending)
	r.tally = tally{at: time.Now(), files: len(all)}

	r.LeftOut = nil
	var otherRefs []string
	if commitsErr != nil {
		r.LeftOut = []string{"the agent's own commits are not kept, but its changes are: " + commitsErr.Error()}
	} else {
		otherRefs = baseline.OtherRefs(r.Volume(), commits)
	}
	if onto := r.Onto(); onto != nil {
		r.LeftOut = append(r.LeftOut, fmt.Sprintf("the agent's commits now lie on your commit %.12s, as after a rebase, "+
			"and the changes include what came with that; a branch of this run starts there", onto.Commit))
	}
	r.noteLeftOut(result, all, otherRefs)
	r.keepRecorded(ctx, baseline)
	return nil
}
