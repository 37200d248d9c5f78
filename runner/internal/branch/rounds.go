package branch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// findBranch finds the commit to go on from, and the last round that it has. It refuses a branch that the run did not make.
func (r *Round) findBranch(ctx context.Context) error {
	_, err := r.user.Line(ctx, "check-ref-format", r.ref)
	if err != nil || strings.HasPrefix(r.name, "-") || r.name == "HEAD" {
		return advice.Errorf("choose one such as agent/"+r.run.Name, "%q cannot be a branch's name", r.name)
	}
	refs, err := r.user.Output(ctx, nil, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads")
	if err != nil {
		return err
	}
	r.parent = cmp.Or(r.onto(), store.OID(r.run.Head))
	for line := range strings.Lines(refs) {
		ref, commit, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if ref == r.ref {
			r.exists = true
			r.parent = store.OID(commit)
		} else if strings.HasPrefix(ref, r.ref+"/") || strings.HasPrefix(r.ref, ref+"/") {
			other := strings.TrimPrefix(ref, "refs/heads/")
			return advice.Errorf("name another", "git cannot have a branch %s beside the branch %s", text.Name(r.name), text.Name(other))
		}
	}
	if !r.exists {
		return nil
	}
	made := r.findLastRound(ctx)
	if made == nil {
		return advice.Errorf("name a new one", "there is a branch %s already, which run %s did not make", text.Name(r.name), r.run.Name)
	}
	if made.Onto != r.onto() {
		return advice.Errorf("name a new branch, or delete this one and apply again; a push then needs  git push --force-with-lease",
			"the agent has rebased since branch %s was made, and agentspec rewrites no branch", text.Name(r.name))
	}
	return nil
}

// findLastRound finds the latest round that the branch has. A round still counts when the user has amended or rebased its commits,
// but not when the branch has been reset to before it. It returns a round that went to the branch, or nil if the run did not make it.
func (r *Round) findLastRound(ctx context.Context) (made *state.Round) {
	for _, round := range slices.Backward(r.run.Rounds) {
		if round.Branch != r.name || round.Pending && !r.contains(ctx, r.parent, round.Tip) {
			continue
		}
		made = &round
		if round.Tip == r.parent || !r.contains(ctx, round.Tip, r.parent) {
			r.last = &round
			break
		}
	}
	return made
}

// lastPeriod returns the period of the last round, or the first if there is none.
func (r *Round) lastPeriod() int {
	if r.last == nil {
		return 0
	}
	return r.last.Syncs
}

// contains reports whether a commit is in the history of tip. One that is gone is not.
func (r *Round) contains(ctx context.Context, tip, commit store.OID) bool {
	_, err := r.user.Line(ctx, "merge-base", "--is-ancestor", string(commit), string(tip))
	return err == nil
}

// forkPoint returns the last commit that the branch shares with the user's HEAD as the run knows it, or "" if there is none.
func (r *Round) forkPoint(ctx context.Context) (store.OID, error) {
	if r.run.Head == "" || !r.exists || len(r.run.Syncs) == 0 { // Without a sync it is not needed.
		return store.OID(r.run.Head), nil
	}
	commit, err := r.user.Line(ctx, "merge-base", r.run.Head, string(r.parent))
	if git.Status(err) == 1 {
		return "", nil
	}
	return store.OID(commit), err
}

// readEarlier reads what the rounds so far have changed, with the user's edits that were synced since.
func (r *Round) readEarlier(ctx context.Context) error {
	r.earlier = map[string]store.Change{}
	if r.last == nil {
		return nil
	}
	before, err := r.history.files(ctx, r.last.Before)
	if err != nil {
		return err
	}
	after, err := r.history.files(ctx, r.last.After)
	if err != nil {
		return err
	}
	paths := tree{}
	maps.Copy(paths, before)
	maps.Copy(paths, after)
	for p := range paths {
		c := store.Change{Path: p}
		if c.Old, _, err = r.history.carry(ctx, p, before[p], r.last.Syncs); err != nil {
			return err
		}
		if c.New, _, err = r.history.carry(ctx, p, after[p], r.last.Syncs); err != nil {
			return err
		}
		r.earlier[p] = c
	}
	return nil
}

// noteDropped names the files whose earlier changes the branch has lost, as when it was made anew under the same name.
func (r *Round) noteDropped(ctx context.Context) {
	if r.last == nil || r.last.Tip == r.parent {
		return
	}
	had, errHad := r.filesOf(ctx, r.last.Tip)
	original, errOriginal := r.filesOf(ctx, r.history.head(r.last.Syncs))
	if errHad != nil || errOriginal != nil { // Git has dropped commits that no branch reaches.
		return
	}
	var dropped []string
	for _, p := range slices.Sorted(maps.Keys(r.earlier)) {
		if r.tip[p] == original[p] && had[p] != original[p] {
			dropped = append(dropped, r.inWorkspace(p))
		}
	}
	if len(dropped) > 0 {
		r.notef("the run's earlier changes to %s were taken off the branch, and stay off; a new branch would have them", text.Some(dropped))
	}
}

// keysOf returns two names for one of the agent's commits. The first outlasts a new message, and the second a rebase.
func keysOf(c workspace.Commit) []string {
	described := sha256.Sum256(fmt.Appendf(nil, "%d %s", c.Time, c.Message))
	return []string{fmt.Sprintf("%.16s", c.OID), fmt.Sprintf("%.8x", described)}
}

// record returns what the next round must know of this one.
func (r *Round) record(ctx context.Context, tip store.OID) (state.Round, error) {
	round := state.Round{Branch: r.name, Tip: tip, Onto: r.onto(), Time: time.Now(), Syncs: len(r.run.Syncs)}
	if r.exists {
		round.From = r.parent
	}
	for _, c := range r.run.Commits {
		round.Commits = append(round.Commits, keysOf(c)...)
	}
	before, after := tree{}, tree{}
	for p, c := range r.earlier {
		before[r.inWorkspace(p)] = c.Old
		after[r.inWorkspace(p)] = c.New
	}
	for p, f := range r.files {
		if f.passing {
			continue
		}
		if f.first {
			before[r.inWorkspace(p)] = f.start
		}
		after[r.inWorkspace(p)] = f.end
	}
	var err error
	if round.Before, err = r.objects.keep(ctx, before); err != nil {
		return round, err
	}
	round.After, err = r.objects.keep(ctx, after)
	return round, err
}
