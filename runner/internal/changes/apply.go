package changes

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Result says what an apply did. ApplyResult in package runner describes the fields.
type Result struct {
	Changes               []Change
	Merged                []string
	Left, Commits         int
	Unshown               []string
	AsOf                  time.Time
	ChangedSinceShown     bool
	SavedCaches           bool
	Unresolved, Conflicts []apply.Conflict
	Missing               []string
	Warnings              []string
	Extended              bool
	Push, Notices         []string
}

// A MarkedError lists the changes that must be allowed or skipped.
type MarkedError struct{ Changes []Change }

func (e *MarkedError) Error() string { return "some changes are marked" }

// A ConflictError lists the changes that do not fit the work tree, or else the branch.
type ConflictError struct {
	Conflicts []apply.Conflict
	Branch    string
}

func (e *ConflictError) Error() string { return "some changes conflict" }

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
	if err := sel.check(ctx, run); err != nil {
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
	if last := run.LastApply(); last != nil && result.SavedCaches {
		last.SavedCaches = true
	}
	if result.SavedCaches || run.ChangedSinceShown || !run.ShownAt.IsZero() {
		run.ShownAt = time.Time{}
		run.ChangedSinceShown = false
		err = run.Save()
	}
	return result, err
}
