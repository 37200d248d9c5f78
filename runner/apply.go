package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Selection chooses among a run's changes. Each path is a file or a directory, relative to the workspace.
type Selection struct {
	Only  []string // all if empty
	Skip  []string // left unapplied, even within Only
	Allow []string // marked changes that the user has agreed to

	Picked []Change // if set, exactly these of [Run.Pending], marked or not, in the place of those three

	Branch string // a new one to put them on, in the place of the work tree
	DryRun bool   // check all, and write nothing
}

// An ApplyResult says what an apply did.
type ApplyResult struct {
	Changes    []Change  // without counts of lines
	Merged     []string  // files that keep the user's edits as well
	Left       int       // changes that are still unapplied
	Commits    int       // on the branch
	Unshown    []string  // files of which the branch's commits hold a version that is not in the run's diff
	AsOf       time.Time // for a run that is going on
	Outgrown   bool      // it is more than the user last saw, while it ran
	KeptCaches bool      // later runs start from its caches
}

// A MarkedError lists the changes that must be allowed or skipped. Nothing was written.
type MarkedError struct{ Changes []Change }

// Error counts the changes.
func (e *MarkedError) Error() string {
	return fmt.Sprintf("nothing was applied: %s must be allowed by name", text.Count(len(e.Changes), "change"))
}

// A Conflict is a change that does not fit the work tree as it is now.
type Conflict struct{ Path, Reason string }

// A ConflictError lists an apply's conflicts. Nothing was written.
type ConflictError struct{ Conflicts []Conflict }

// Error counts the conflicts.
func (e *ConflictError) Error() string {
	return fmt.Sprintf("nothing was applied: %s with your work tree", text.Count(len(e.Conflicts), "conflict"))
}

func covers(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return fsutil.Within(path, dir) })
}

func (sel Selection) filter(changes []store.Change) []store.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c store.Change) bool {
		if sel.Picked != nil {
			return !slices.ContainsFunc(sel.Picked, func(p Change) bool { return p.Path == c.Path })
		}
		return !sel.Selects(c.Path)
	})
}

// Selects reports whether a change at path is among those chosen.
func (sel Selection) Selects(path string) bool {
	return !covers(sel.Skip, path) && (len(sel.Only) == 0 || slices.Contains(sel.Only, ".") || covers(sel.Only, path))
}

// PendingPatch writes one of the changes that [Run.Pending] returned, as text. The bytes are the agent's: escape them for a terminal.
func (run *Run) PendingPatch(ctx context.Context, w io.Writer, path string) error {
	return run.store().Patch(ctx, w, run.record.Applied, run.record.Result, store.PatchOptions{AsText: []string{path}})
}

func (e *MarkedError) add(changes []Change, sel Selection) {
	for _, c := range changes {
		if c.Mark == "" || covers(sel.Allow, c.Path) {
			continue
		}
		picked := slices.ContainsFunc(sel.Picked, func(p Change) bool { return p.raw.Path == c.Path && p.raw.New == c.raw.New })
		listed := slices.ContainsFunc(e.Changes, func(o Change) bool { return o.Path == c.Path })
		if !picked && !listed {
			e.Changes = append(e.Changes, c)
		}
	}
}

// marked describes changes that lead to a commit.
func (run *Run) marked(ctx context.Context, commit store.OID, raw []store.Change) ([]Change, error) {
	marks, err := run.marks(ctx, commit, raw)
	changes := make([]Change, len(raw))
	for i, c := range raw {
		changes[i] = newChange(c, marks[c.Path])
	}
	return changes, err
}

// Pending lists the changes that [Run.Apply] would bring, without counts of lines.
func (run *Run) Pending(ctx context.Context) ([]Change, error) {
	release, err := run.hold(ctx, false)
	if err != nil {
		return nil, err
	}
	defer release()
	pending, err := run.store().Changes(ctx, run.record.Applied, run.record.Result)
	if err != nil {
		return nil, err
	}
	return run.marked(ctx, run.record.Result, pending)
}

// Apply brings the selected changes that have not been applied yet into the
// workspace, merged with the user's own edits: all of them, or none.
// Of a run that is going on, it brings what was last shown, or else what there is now.
// A refusal is a [*MarkedError] or a [*ConflictError].
func (run *Run) Apply(ctx context.Context, sel Selection) (result ApplyResult, err error) {
	release, err := run.hold(ctx, false)
	if err != nil {
		return result, err
	}
	defer release()
	rec := &run.record
	if err := run.checkSelection(ctx, sel); err != nil {
		return result, err
	}
	if sel.Picked != nil {
		pending, err := run.store().Changes(ctx, rec.Applied, rec.Result)
		if err != nil {
			return result, err
		}
		if slices.ContainsFunc(sel.Picked, func(p Change) bool { return !slices.Contains(pending, p.raw) }) {
			return result, advice.Errorf("choose again", "nothing was applied: run %s has changed those files since", rec.Name)
		}
	}
	asOf := rec.Shown
	if sel.Branch != "" {
		result, err = run.branch(ctx, sel)
	} else {
		result, err = run.applyPending(ctx, sel)
	}
	result.AsOf, result.Outgrown = asOf, rec.Outgrown
	if err != nil || sel.DryRun {
		return result, err
	}
	if result.Left == 0 && sel.Branch == "" {
		result.KeptCaches = run.keepApplied(ctx)
	}
	if result.KeptCaches || rec.Outgrown || !rec.Shown.IsZero() {
		rec.Shown, rec.Outgrown = time.Time{}, false
		err = run.save()
	}
	return result, err
}

func (run *Run) applyPending(ctx context.Context, sel Selection) (result ApplyResult, err error) {
	pending, err := run.store().Changes(ctx, run.record.Applied, run.record.Result)
	chosen := sel.filter(pending)
	result.Left = len(pending) - len(chosen)
	if err != nil || len(chosen) == 0 {
		return result, err
	}
	if result.Changes, err = run.marked(ctx, run.record.Result, chosen); err != nil {
		return ApplyResult{}, err
	}
	var marked MarkedError
	marked.add(result.Changes, sel)
	if len(marked.Changes) > 0 {
		return ApplyResult{}, &marked
	}
	if result.Merged, err = run.write(ctx, chosen, result.Left, sel.DryRun); err != nil {
		return ApplyResult{}, err
	}
	return result, nil
}

// checkSelection refuses a mistyped path, which would otherwise apply more or less than was meant.
func (run *Run) checkSelection(ctx context.Context, sel Selection) error {
	paths := slices.Concat(sel.Only, sel.Skip)
	if len(paths) == 0 {
		return nil
	}
	all, err := run.store().Changes(ctx, run.record.Baseline, run.record.Result)
	if err == nil && run.record.Applied != run.record.Baseline { // the agent may have undone what was applied
		var pending []store.Change
		pending, err = run.store().Changes(ctx, run.record.Applied, run.record.Result)
		all = append(all, pending...)
	}
	for _, p := range paths {
		if err == nil && p != "." && !slices.ContainsFunc(all, func(c store.Change) bool { return fsutil.Within(c.Path, p) }) {
			err = advice.Errorf("list its changes with  agentspec diff "+run.record.Name+" --name-only", "run %s changed nothing at %s", run.record.Name, text.Name(p))
		}
	}
	return err
}

// write is the transaction. It commits when the record that names the new applied commit is saved.
func (run *Run) write(ctx context.Context, changes []store.Change, left int, dryRun bool) (merged []string, err error) {
	rec, s := &run.record, run.store()
	tree, err := run.treeRunner().lockTree(ctx, fsutil.Lock)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	plan, err := apply.Prepare(ctx, run.tree(), s, changes)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	if len(plan.Conflicts) > 0 {
		var conflicts ConflictError
		for _, c := range plan.Conflicts {
			conflicts.Conflicts = append(conflicts.Conflicts, Conflict(c))
		}
		return nil, &conflicts
	}

	if dryRun {
		return plan.Merged, nil
	}
	applied, seen := rec.Result, rec.Result
	if left > 0 {
		applied, err = s.With(ctx, rec.Applied, changes)
		seen = applied
	}
	if err == nil && rec.Seen != rec.Applied { // the work tree lacks what prepare wrote
		seen, err = s.With(ctx, rec.Seen, changes)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was applied: %w", err)
	}
	if err = run.markActive(); err == nil {
		err = plan.Write(ctx, run.path(journalFile), applied)
	}
	if err == nil {
		rec.Applied, rec.Seen, rec.Pending = applied, seen, left
		if !run.live() {
			rec.State = rec.settledState()
		}
		err = run.save()
	}
	if err != nil {
		if err = fmt.Errorf("nothing was applied: %w", err); errors.Is(err, fs.ErrPermission) {
			err = advice.Wrap(err, "make that file's directory writable, and apply again")
		}
		if loadErr := run.load(); loadErr != nil {
			return nil, errors.Join(err, loadErr)
		}
	}
	_, endErr := run.endApply()
	return plan.Merged, errors.Join(err, endErr)
}
