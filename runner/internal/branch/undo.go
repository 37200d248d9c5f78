package branch

import (
	"context"
	"fmt"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// An Undo takes a round's commits off its branch, or deletes the branch if the round made it.
type Undo struct {
	r      *Round
	round  state.Round
	isDone bool // The user has deleted or reset the branch already.
}

// OpenUndo refuses if the branch has gained commits since the round, or is checked out. The caller holds the run's edit lock.
func OpenUndo(ctx context.Context, run *state.Run, round state.Round) (*Undo, error) {
	repo, err := git.Discover(ctx, string(run.Tree))
	if err != nil {
		return nil, err
	}
	r := &Round{run: run, name: round.Branch, ref: "refs/heads/" + round.Branch, repo: repo, user: repo.User()}
	tip, err := r.user.Line(ctx, "rev-parse", "--quiet", "--verify", r.ref)
	if err != nil && git.Status(err) != 1 { // With that status, there is no such branch.
		return nil, err
	}
	u := &Undo{r: r, round: round, isDone: tip == "" || store.OID(tip) == round.From}
	if u.isDone {
		return u, nil
	}
	if store.OID(tip) != round.Tip {
		hint := fmt.Sprintf("take the run's commits, which end at %.12s, back with git revert or git rebase", round.Tip)
		return nil, advice.Errorf(hint, "nothing was undone: branch %s has moved since the last apply", text.Name(r.name))
	}
	checkout, err := r.findCheckout(ctx)
	if err != nil {
		return nil, err
	}
	if checkout.Top != "" || r.beingRebased() {
		return nil, advice.Errorf("switch to another branch there, and undo again",
			"nothing was undone: the last apply was to branch %s, which is checked out", text.Name(r.name))
	}
	return u, nil
}

// MovesBranch is false if the user has deleted, renamed or reset the branch already.
func (u *Undo) MovesBranch() bool { return !u.isDone }

// Do saves the record before it moves the branch. If it is cut short, the run so offers too much and never too little.
func (u *Undo) Do(ctx context.Context) error {
	r := u.r
	r.run.NoteUnbranched()
	if err := r.run.Save(); err != nil {
		return err
	}
	if !u.isDone {
		args := []string{"update-ref", "-m", "agentspec: undo run " + r.run.Name, r.ref, string(u.round.From), string(u.round.Tip)}
		if u.round.From == "" {
			args = []string{"update-ref", "-d", r.ref, string(u.round.Tip)}
		}
		if _, err := r.user.Line(ctx, args...); err != nil {
			return fmt.Errorf("nothing was undone: %w", err)
		}
	}
	r.run.ForgetLastRound()
	return r.run.Save()
}
