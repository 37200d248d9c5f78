package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Selection chooses among a run's changes. Each path is a file or a directory, relative to the workspace.
type Selection struct {
	Only  []string // all if empty
	Skip  []string
	Allow []string // marked changes that the user has agreed to
}

// An ApplyResult says what an apply did.
type ApplyResult struct {
	Changes []Change // without counts of lines
	Merged  []string // files that keep the user's edits as well
	Left    int      // changes that are still unapplied
}

// A MarkedError lists the changes that must be allowed or skipped. Nothing was written.
type MarkedError struct{ Changes []Change }

func (e *MarkedError) Error() string {
	return fmt.Sprintf("nothing was applied: %s must be allowed by name", text.Count(len(e.Changes), "change"))
}

// A Conflict is a change that does not fit the work tree as it is now.
type Conflict struct{ Path, Reason string }

// A ConflictError lists an apply's conflicts. Nothing was written.
type ConflictError struct{ Conflicts []Conflict }

func (e *ConflictError) Error() string {
	return fmt.Sprintf("nothing was applied: %s with your work tree", text.Count(len(e.Conflicts), "conflict"))
}

func covers(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return fsutil.Within(path, dir) })
}

// Apply brings the selected changes that have not been applied yet into the
// workspace, merged with the user's own edits: all of them, or none.
func (run *Run) Apply(ctx context.Context, sel Selection) (ApplyResult, error) {
	var result ApplyResult
	own, err := run.acquire(ctx)
	if err != nil {
		return result, err
	}
	defer own.Close()
	if err := run.ensureRecorded(ctx); err != nil {
		return result, err
	}
	rec, s := &run.record, run.store()
	if err := run.checkSelection(ctx, sel); err != nil {
		return result, err
	}
	pending, err := s.Changes(ctx, rec.Applied, rec.Result)
	if err != nil {
		return result, err
	}
	chosen := slices.DeleteFunc(slices.Clone(pending), func(c store.Change) bool {
		return covers(sel.Skip, c.Path) || len(sel.Only) > 0 && !slices.Contains(sel.Only, ".") && !covers(sel.Only, c.Path)
	})
	if result.Left = len(pending) - len(chosen); len(chosen) == 0 {
		return result, nil
	}
	marks, err := run.marks(ctx, chosen)
	if err != nil {
		return result, err
	}
	var marked MarkedError
	for _, c := range chosen {
		change := newChange(c, marks[c.Path])
		if result.Changes = append(result.Changes, change); change.Mark != "" && !covers(sel.Allow, c.Path) {
			marked.Changes = append(marked.Changes, change)
		}
	}
	if len(marked.Changes) > 0 {
		return ApplyResult{}, &marked
	}
	if result.Merged, err = run.write(ctx, chosen, result.Left == 0); err != nil {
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
	for _, p := range paths {
		if err == nil && p != "." && !slices.ContainsFunc(all, func(c store.Change) bool { return fsutil.Within(c.Path, p) }) {
			err = advice.Errorf("list its changes with  agentspec diff "+run.record.Name+" --name-only", "run %s changed nothing at %s", run.record.Name, text.Name(p))
		}
	}
	return err
}

// write is the transaction. It commits when the record that names the new applied commit is saved.
func (run *Run) write(ctx context.Context, changes []store.Change, last bool) (merged []string, err error) {
	rec, s := &run.record, run.store()
	tree, err := run.runner.lockTree(ctx, (*flock.Flock).TryLockContext)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	plan, err := apply.Prepare(ctx, run.runner.workspace, s, changes)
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

	applied, state := rec.Result, Applied
	if !last {
		if applied, err = s.With(ctx, rec.Applied, changes); err != nil {
			return nil, err
		}
		state = Unapplied
	}
	if err = run.markActive(); err == nil {
		err = plan.Write(ctx, run.path(journalFile), applied)
	}
	if err == nil {
		rec.Applied, rec.State = applied, state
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
