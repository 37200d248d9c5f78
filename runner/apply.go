package runner

import (
	"context"
	"io"
	"time"

	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Selection chooses among a run's changes. Each path is a file or a directory, relative to the workspace.
type Selection struct {
	Only  []string // all if empty
	Skip  []string // left unapplied, even within Only
	Allow []string // marked changes that the user has agreed to

	Picked []Change // if set, exactly these of [Run.Pending], marked or not, in the place of those three

	Branch string // to commit them to, in the place of the work tree: a new one, or one that the run made
	DryRun bool   // check all, and write nothing

	ThreeWay bool // in the place of a [*ConflictError], bring all that can be brought, with conflict markers
	Again    bool // also bring what was applied before, and is no longer in the work tree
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

	Unresolved []Conflict // with ThreeWay: files that now have conflict markers, or are back although the user deleted them
	Conflicts  []Conflict // with ThreeWay: changes that no markers can express, and that are still unapplied
	Missing    []string   // files that no longer have what was applied before; see [Selection.Again]
	Warnings   []string   // such as that a rebase is in progress

	Extended bool     // the branch was there already, from an earlier apply of the run
	Push     []string // the command that publishes the branch, if the repository has a remote for it
	Notices  []string // about the branch, such as that git's conversions have altered a file
}

// Selects reports whether a change at path is among those chosen.
func (sel Selection) Selects(path string) bool {
	return changes.Selection{Only: sel.Only, Skip: sel.Skip}.Selects(path)
}

// Pending lists the changes that [Run.Apply] would bring, without counts of lines.
func (run *Run) Pending(ctx context.Context) ([]Change, error) {
	pending, err := changes.Pending(run.logged(ctx), run.stored)
	return changesOf(pending), err
}

// PendingPatch writes one of the changes that [Run.Pending] returned, as text.
// The bytes are the agent's: escape them for a terminal.
func (run *Run) PendingPatch(ctx context.Context, w io.Writer, path string) error {
	return changes.PendingPatch(run.logged(ctx), run.stored, w, path)
}

// Apply brings the selected changes that have not been applied yet into the
// workspace, merged with the user's own edits: all of them, or none.
// Of a run that is going on, it brings what was last shown, or else what there is now.
// A refusal is a [*MarkedError] or a [*ConflictError].
func (run *Run) Apply(ctx context.Context, sel Selection) (ApplyResult, error) {
	chosen := changes.Selection{
		Only: sel.Only, Skip: sel.Skip, Allow: sel.Allow,
		Branch: sel.Branch, DryRun: sel.DryRun, ThreeWay: sel.ThreeWay, Again: sel.Again,
	}
	if sel.Picked != nil { // An empty list picks nothing.
		chosen.Picked = make([]store.Change, len(sel.Picked))
		for i, c := range sel.Picked {
			chosen.Picked[i] = c.raw
		}
	}
	result, err := changes.Apply(run.logged(ctx), run.stored, chosen)
	return ApplyResult{
		Changes:    changesOf(result.Changes),
		Merged:     result.Merged,
		Left:       result.Left,
		Commits:    result.Commits,
		Unshown:    result.Unshown,
		AsOf:       result.AsOf,
		Outgrown:   result.ChangedSinceShown,
		KeptCaches: result.SavedCaches,
		Unresolved: conflictsOf(result.Unresolved),
		Conflicts:  conflictsOf(result.Conflicts),
		Missing:    result.Missing,
		Warnings:   result.Warnings,
		Extended:   result.Extended,
		Push:       result.Push,
		Notices:    result.Notices,
	}, publicError(err)
}
