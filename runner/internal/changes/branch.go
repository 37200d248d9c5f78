package changes

import (
	"context"

	"github.com/agentspec/agentspec/runner/internal/branch"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// applyToBranch commits the selected changes that a branch of the user's repository lacks.
// The run's caches are not kept: its work is only on offer until someone merges the branch.
func applyToBranch(ctx context.Context, run *state.Run, sel Selection) (Result, error) {
	round, err := branch.Open(ctx, run, sel.Branch, sel.chooser())
	if err != nil {
		return Result{}, err
	}
	defer round.Close()
	marks, err := checkMarks(ctx, run, round, sel)
	if err != nil {
		return Result{}, err
	}
	conflicts, err := round.Build(ctx)
	if err != nil {
		return Result{}, err
	}
	if len(conflicts) > 0 {
		return Result{}, &ConflictError{Conflicts: conflicts, Branch: sel.Branch}
	}
	result := Result{Left: round.Left, Commits: round.Commits(), Extended: round.Exists(), Notices: round.Notices}
	for _, c := range round.Changes() {
		result.Changes = append(result.Changes, Change{Change: c, Mark: marks[c.Path]})
	}
	if result.Commits > 0 {
		result.Unshown = round.Unshown()
	}
	if sel.DryRun {
		return result, nil
	}
	if err := round.Land(ctx); err != nil {
		return Result{}, err
	}
	if result.Commits == 0 && !round.Exists() {
		return result, nil
	}
	result.Push = round.PushCommand(ctx)
	if result.Left > 0 {
		return result, nil
	}
	run.NoteBranched()
	return result, run.Save()
}

// checkMarks refuses a marked version that sel does not allow, in whichever of the round's commits. It returns the result's marks by path.
func checkMarks(ctx context.Context, run *state.Run, round *branch.Round, sel Selection) (map[string]string, error) {
	offers, err := round.Offers(ctx)
	if err != nil {
		return nil, err
	}
	marks := map[string]string{}
	var marked MarkedError
	for i, offer := range offers {
		changes, err := withMarks(ctx, run, offer.Commit, offer.Changes)
		if err != nil {
			return nil, err
		}
		marked.add(changes, sel)
		for _, c := range changes {
			if i == 0 {
				marks[c.Path] = c.Mark
			}
		}
	}
	if len(marked.Changes) > 0 {
		return nil, &marked
	}
	return marks, nil
}
