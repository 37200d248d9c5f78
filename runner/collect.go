package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// slowRecording is how long recording may take before the user is told of it.
const slowRecording = 3 * time.Second

// collect records the changes of a sandbox that has ended. If that fails, its files are kept.
// exit is nil if it is not known, and lost words what of its work is.
func (run *Run) collect(ctx context.Context, exit *int, lost []string) error {
	name := run.record.Name
	defer time.AfterFunc(slowRecording, func() { run.runner.notifyf("recording the changes of run %s", name) }).Stop()
	var errs []error
	unprepared := false
	for i, r := range append([]*Run{run}, run.Parts()...) {
		errs = append(errs, r.edit(context.WithoutCancel(ctx), func() error {
			if i == 0 {
				unprepared = r.record.Unprepared
			} else if !r.live() {
				return nil
			}
			r.record.Exit, r.record.Lost, r.record.Unprepared = cmp.Or(exit, r.record.Exit), append(r.record.Lost, lost...), unprepared
			errs = append(errs, r.end(ctx))
			return nil
		}))
		if errs[len(errs)-1] == nil { // otherwise it stays active, and the next command tries again
			r.markIdle()
		}
	}
	return errors.Join(errs...)
}

// end records the last changes. The caller holds the edit lock, and saves the record.
func (run *Run) end(ctx context.Context) error {
	rec := &run.record
	shown, before := rec.Shown, rec.Result
	rec.Commands, rec.State, rec.Shown = nil, Unrecorded, time.Time{}
	if rec.Ended.IsZero() {
		rec.Ended = time.Now()
	}
	if rec.Unprepared { // the agent never began
		rec.State, rec.Result = Unchanged, rec.Baseline
		return fsutil.RemoveAll(run.path(sandboxDir))
	}
	if err := run.recordChanges(ctx, false); err != nil {
		hint := fmt.Sprintf("remove the cause in %s (run nothing there, not even git)", run.volume().Top())
		if fsutil.DiskFull(err) {
			hint = "make room, as with  agentspec prune"
		}
		return &advice.Error{Err: fmt.Errorf("cannot record the changes of run %s: %w", rec.Name, err), Hint: fmt.Sprintf("nothing is lost: %s, then  agentspec diff %s", hint, rec.Name)}
	}
	rec.State = rec.settledState()
	rec.Outgrown = !shown.IsZero() && rec.Result != before
	return nil
}

func (rec *record) settledState() State {
	switch {
	case rec.Files == 0 && rec.Pending == 0:
		return Unchanged
	case rec.Pending == 0 || rec.Result == rec.Branched:
		return Applied
	}
	return Unapplied
}

func (run *Run) recordFiles(ctx context.Context, live bool) (workspace.Result, *workspace.Baseline, error) {
	baseline, err := workspace.Load(run.store())
	if err != nil {
		return workspace.Result{}, nil, err
	}
	result, err := baseline.Record(ctx, run.volume(), run.store(), live)
	return result, baseline, err
}

// recordChanges brings the record up to what the sandbox's files are now. After a failure it is as it was.
func (run *Run) recordChanges(ctx context.Context, live bool) error {
	rec, s := &run.record, run.store()
	result, baseline, err := run.recordFiles(ctx, live)
	if err != nil {
		return err
	}
	changes, err := s.Changes(ctx, rec.Baseline, result.Commit)
	pending := changes
	if err == nil && rec.Applied != rec.Baseline {
		pending, err = s.Changes(ctx, rec.Applied, result.Commit)
	}
	if err != nil {
		return err
	}
	var leftOut []string
	commits, err := baseline.Commits(ctx, run.volume(), s)
	if err != nil {
		commits, leftOut = nil, []string{"the agent's own commits are not kept, but its changes are: " + err.Error()}
	}
	if len(changes)+len(pending)+len(commits) > 0 {
		if err := s.Sync(); err != nil {
			return err
		}
		if err := run.findSecrets(ctx, slices.Concat(changes, pending), commits); err != nil {
			return err
		}
	}
	rec.Result, rec.Commits, rec.Files, rec.Pending = result.Commit, commits, len(changes), len(pending)
	if run.stream != nil { // they stayed in the sandbox
		result.Ignored, result.Special = run.stream.Left.Ignored, run.stream.Left.Special
	}
	rec.MayHoldWork, rec.OtherRefs = false, false
	result.Ignored = slices.DeleteFunc(slices.Clone(result.Ignored), func(p string) bool { return slices.Contains(rec.Fetched, p) })
	if len(result.Ignored) > 0 {
		leftOut = append(leftOut, "left out as ignored: "+text.Some(result.Ignored))
		// A file may have been moved to an ignored name, or meant to be ignored no more.
		rec.MayHoldWork = run.stream == nil && slices.ContainsFunc(changes, func(c store.Change) bool { return c.New.Mode == store.Absent || path.Base(c.Path) == ".gitignore" })
	}
	if refs := baseline.OtherRefs(run.volume(), commits); len(refs) > 0 && err == nil {
		leftOut = append(leftOut, "left out, since the agent's HEAD is elsewhere: its commits on "+text.Some(refs)+"; to have them, resume the run and merge them")
		rec.OtherRefs = true
	}
	if len(result.Special) > 0 {
		leftOut = append(leftOut, "left out, since a patch cannot hold a socket, a named pipe, a .git or a name that this disk takes for another: "+text.Some(result.Special))
	}
	rec.LeftOut = leftOut
	return nil
}

// LeftOut words what the sandbox left that is not among the run's changes.
func (run *Run) LeftOut() []string {
	notices := slices.Concat(run.record.Lost, run.record.LeftOut)
	if run.record.MayHoldWork {
		notices = append(notices, "until the run is dropped, you can copy that from "+run.volume().Top()+" (run nothing there, not even git)")
	}
	return notices
}
