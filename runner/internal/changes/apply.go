package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Selection chooses among a run's changes. The type of that name in package runner describes the fields.
type Selection struct {
	Only, Skip, Allow []string
	Picked            []store.Change
	Branch            string
	DryRun            bool
}

// A Result says what an apply did. ApplyResult in package runner describes the fields.
type Result struct {
	Changes           []Change
	Merged            []string
	Left, Commits     int
	Unshown           []string
	AsOf              time.Time
	ChangedSinceShown bool
	SavedCaches       bool
}

// A MarkedError lists the changes that must be allowed or skipped.
type MarkedError struct{ Changes []Change }

func (e *MarkedError) Error() string { return "some changes are marked" }

// A ConflictError lists the changes that do not fit the work tree.
type ConflictError struct{ Conflicts []apply.Conflict }

func (e *ConflictError) Error() string { return "some changes conflict" }

func covers(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return fsutil.Within(path, dir) })
}

// Selects reports whether Only and Skip choose a change at path.
func (sel Selection) Selects(path string) bool {
	all := len(sel.Only) == 0 || slices.Contains(sel.Only, ".")
	return !covers(sel.Skip, path) && (all || covers(sel.Only, path))
}

func (sel Selection) filter(changes []store.Change) []store.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c store.Change) bool {
		if sel.Picked != nil {
			return !slices.ContainsFunc(sel.Picked, func(p store.Change) bool { return p.Path == c.Path })
		}
		return !sel.Selects(c.Path)
	})
}

// add lists those of the changes that are marked and that sel does not allow.
func (e *MarkedError) add(changes []Change, sel Selection) {
	for _, c := range changes {
		if c.Mark == "" || covers(sel.Allow, c.Path) {
			continue
		}
		picked := slices.ContainsFunc(sel.Picked, func(p store.Change) bool { return p.Path == c.Path && p.New == c.New })
		listed := slices.ContainsFunc(e.Changes, func(o Change) bool { return o.Path == c.Path })
		if !picked && !listed {
			e.Changes = append(e.Changes, c)
		}
	}
}

func unapplied(ctx context.Context, run *state.Run) ([]store.Change, error) {
	return run.Store().Changes(ctx, run.Applied, run.Result)
}

// Pending lists the changes that [Apply] would bring, without counts of lines.
func Pending(ctx context.Context, run *state.Run) ([]Change, error) {
	release, err := holdAsShown(ctx, run)
	if err != nil {
		return nil, err
	}
	defer release()
	pending, err := unapplied(ctx, run)
	if err != nil {
		return nil, err
	}
	return withMarks(ctx, run, run.Result, pending)
}

// PendingPatch writes one of the changes that [Pending] returned, as text.
func PendingPatch(ctx context.Context, run *state.Run, w io.Writer, path string) error {
	return run.Store().Patch(ctx, w, run.Applied, run.Result, store.PatchOptions{AsText: []string{path}})
}

// Apply brings the selected changes into the work tree or onto a branch: all of them, or none.
func Apply(ctx context.Context, run *state.Run, sel Selection) (result Result, err error) {
	defer debug.Stage(ctx, "apply")()
	if err := run.TreeWorkspace().CheckPresent(); err != nil {
		return result, err
	}
	release, err := holdAsShown(ctx, run)
	if err != nil {
		return result, err
	}
	defer release()
	if err := checkPaths(ctx, run, slices.Concat(sel.Only, sel.Skip)); err != nil {
		return result, err
	}
	if err := checkPicked(ctx, run, sel.Picked); err != nil {
		return result, err
	}
	asOf := run.ShownAt
	if sel.Branch != "" {
		result, err = applyToBranch(ctx, run, sel)
	} else {
		result, err = applyToTree(ctx, run, sel)
	}
	result.AsOf = asOf
	result.ChangedSinceShown = run.ChangedSinceShown
	if err != nil || sel.DryRun {
		return result, err
	}
	if result.Left == 0 && sel.Branch == "" {
		result.SavedCaches = cache.SaveApplied(ctx, run)
	}
	if result.SavedCaches || run.ChangedSinceShown || !run.ShownAt.IsZero() {
		run.ShownAt = time.Time{}
		run.ChangedSinceShown = false
		err = run.Save()
	}
	return result, err
}

// checkPaths refuses a mistyped path, which would otherwise apply more or less than was meant.
func checkPaths(ctx context.Context, run *state.Run, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	all, err := run.Store().Changes(ctx, run.Baseline, run.Result)
	if err != nil {
		return err
	}
	if run.Applied != run.Baseline { // The agent may have undone what was applied.
		pending, err := unapplied(ctx, run)
		if err != nil {
			return err
		}
		all = append(all, pending...)
	}
	for _, p := range paths {
		if p != "." && !slices.ContainsFunc(all, func(c store.Change) bool { return fsutil.Within(c.Path, p) }) {
			problem := fmt.Errorf("run %s changed nothing at %s", run.Name, text.Name(p))
			return advice.About(advice.ListChanges, run.Name, problem, "choose among the paths of its changes")
		}
	}
	return nil
}

// checkPicked refuses changes that are no longer what the user picked.
func checkPicked(ctx context.Context, run *state.Run, picked []store.Change) error {
	if picked == nil {
		return nil
	}
	pending, err := unapplied(ctx, run)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(picked, func(p store.Change) bool { return !slices.Contains(pending, p) }) {
		return advice.Errorf("choose again", "nothing was applied: run %s has changed those files since", run.Name)
	}
	return nil
}

func applyToTree(ctx context.Context, run *state.Run, sel Selection) (Result, error) {
	pending, err := unapplied(ctx, run)
	if err != nil {
		return Result{}, err
	}
	chosen := sel.filter(pending)
	result := Result{Left: len(pending) - len(chosen)}
	if len(chosen) == 0 {
		return result, nil
	}
	result.Changes, err = withMarks(ctx, run, run.Result, chosen)
	if err != nil {
		return Result{}, err
	}
	var marked MarkedError
	marked.add(result.Changes, sel)
	if len(marked.Changes) > 0 {
		return Result{}, &marked
	}

	lock, err := run.TreeWorkspace().LockTree(ctx, fsutil.Lock)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	writes, err := apply.Prepare(ctx, string(run.Tree), run.Store(), chosen)
	if err != nil {
		return Result{}, err
	}
	defer writes.Close()
	if len(writes.Conflicts) > 0 {
		return Result{}, &ConflictError{writes.Conflicts}
	}
	if !sel.DryRun {
		if err := write(ctx, run, writes, chosen, result.Left); err != nil {
			return Result{}, err
		}
	}
	result.Merged = writes.Merged
	return result, nil
}

// write is the transaction. It commits when the record that names the new applied commit is saved.
func write(ctx context.Context, run *state.Run, writes *apply.Plan, chosen []store.Change, left int) error {
	applied, seen, err := commitsAfter(ctx, run, chosen, left)
	if err != nil {
		return fmt.Errorf("nothing was applied: %w", err)
	}
	err = run.SetActive()
	if err == nil {
		err = writes.Write(ctx, run.Path(state.JournalFile), applied)
	}
	if err == nil {
		run.NoteApplied(applied, seen, left)
		err = run.Save()
	}
	if err != nil {
		err = fmt.Errorf("nothing was applied: %w", err)
		if errors.Is(err, fs.ErrPermission) {
			err = advice.Wrap(err, "make that file's directory writable, and apply again")
		}
		// Only the stored record can say whether to complete or to undo.
		if loadErr := run.Load(); loadErr != nil {
			return errors.Join(err, loadErr)
		}
	}
	_, finishErr := run.FinishApply()
	return errors.Join(err, finishErr)
}

// commitsAfter returns what the record's Applied and Seen are once the chosen changes have been written.
func commitsAfter(ctx context.Context, run *state.Run, chosen []store.Change, left int) (applied, seen store.OID, err error) {
	applied = run.Result
	if left > 0 {
		applied, err = run.Store().With(ctx, run.Applied, chosen)
		if err != nil {
			return "", "", err
		}
	}
	if run.Seen == run.Applied {
		return applied, applied, nil
	}
	seen, err = run.Store().With(ctx, run.Seen, chosen) // The work tree lacks what prepare wrote.
	return applied, seen, err
}
