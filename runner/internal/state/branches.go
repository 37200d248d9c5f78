package state

import (
	"slices"
	"time"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Round is one apply to a branch.
type Round struct {
	Branch string    `json:"branch"`
	Tip    store.OID `json:"tip"`            // a commit of the user's repository
	From   store.OID `json:"from,omitempty"` // where the branch was before, unless this round made it
	Time   time.Time `json:"time"`
	// Before and After are commits of the store. They hold just the files that the rounds so far have changed.
	Before store.OID `json:"before"`
	After  store.OID `json:"after"`
	// Commits has keys for each of the agent's commits that the rounds so far have dealt with.
	Commits []string `json:"commits,omitempty"`
	// Onto is the user's commit that the agent had rebased onto, if it had.
	Onto store.OID `json:"onto,omitempty"`
	// Syncs counts those that came before it.
	Syncs int `json:"syncs,omitempty"`
	// Pending is set while the branch is being moved. Such a round counts only if the branch has its Tip.
	Pending bool `json:"pending,omitempty"`
}

// LastRound returns the latest round that moved a branch and has not been undone, or nil.
func (rec *Record) LastRound() *Round {
	for i, round := range slices.Backward(rec.Rounds) {
		if round.Tip != round.From && !round.Pending {
			return &rec.Rounds[i]
		}
	}
	return nil
}

// ForgetLastRound drops [Record.LastRound], and the later rounds of its branch, which added no commit.
func (rec *Record) ForgetLastRound() {
	last := *rec.LastRound()
	rec.Rounds = slices.DeleteFunc(rec.Rounds, func(r Round) bool { return r.Branch == last.Branch && !r.Time.Before(last.Time) })
}

// A Sync is how a run stood before the user's edits were brought in. A branch needs it, since
// the work that had been applied by then becomes part of the baseline.
type Sync struct {
	Head     string    `json:"head,omitempty"`
	Baseline store.OID `json:"baseline"`
	Applied  store.OID `json:"applied"`
	Commits  int       `json:"commits,omitempty"` // how many the agent had made
}

// NoteSync must be called before a sync changes Head, Baseline or Applied.
func (rec *Record) NoteSync() {
	rec.Syncs = append(rec.Syncs, Sync{Head: rec.Head, Baseline: rec.Baseline, Applied: rec.Applied, Commits: len(rec.Commits)})
}
