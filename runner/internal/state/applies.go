package state

import (
	"time"

	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// An Apply is what it takes to undo one apply to the work tree.
type Apply struct {
	Time time.Time    `json:"time"`
	Tree apply.Backup `json:"tree"`
	// These say how it moved the record's commits of the same names.
	Applied Move `json:"applied"`
	Seen    Move `json:"seen"`

	Syncs       int  `json:"syncs,omitempty"` // how many there had been
	SavedCaches bool `json:"savedCaches,omitempty"`
}

// A Move is two commits of the store.
type Move struct {
	Before store.OID `json:"before"`
	After  store.OID `json:"after"`
}

// LastApplied returns when the latest apply happened that can be undone, and whether that was to a branch.
// The time is zero if there is none.
func (rec *Record) LastApplied() (when time.Time, toBranch bool) {
	if last := rec.LastApply(); last != nil {
		when = last.Time
	}
	if round := rec.LastRound(); round != nil && round.Time.After(when) {
		return round.Time, true
	}
	return when, false
}

// LastApply returns the latest apply to the work tree that has not been undone, or nil.
func (rec *Record) LastApply() *Apply {
	if len(rec.Applies) == 0 {
		return nil
	}
	return &rec.Applies[len(rec.Applies)-1]
}
