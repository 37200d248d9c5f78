package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// A State is how far a run has come. The package's comment has the transitions.
type State string

// The states of a run. Package runner describes them.
const (
	Preparing  State = "preparing"
	Running    State = "running"
	Unchanged  State = "unchanged"
	Unapplied  State = "unapplied"
	Applied    State = "applied"
	Unrecorded State = "unrecorded"
)

// Live reports whether the run is going on.
func (s State) Live() bool { return s == Preparing || s == Running }

// Done reports whether the run has ended and has nothing left to apply.
func (s State) Done() bool { return s == Unchanged || s == Applied }

func (rec *Record) require(action string, from ...State) error {
	if !slices.Contains(from, rec.State) {
		return fmt.Errorf("run %s cannot %s while it is %s", rec.Name, action, rec.State)
	}
	return nil
}

// Start begins a new run or resumes one. A part has no sandboxes of its own.
func (rec *Record) Start(sandboxes []Sandbox) error {
	if err := rec.require("start", Preparing, Unchanged, Unapplied, Applied, Unrecorded); err != nil {
		return err
	}
	rec.State = Running
	rec.Exit = nil
	rec.Ended = time.Time{}
	rec.CachesSaved = false
	for _, s := range sandboxes {
		if s.Dir == MainSandboxDir {
			rec.MainSandbox = &s.Commands
		} else {
			rec.OtherSandboxes = append(rec.OtherSandboxes, s)
		}
	}
	return nil
}

// End notes that the run's sandboxes are gone. It is repeated for each try at recording the changes.
func (rec *Record) End() error {
	if err := rec.require("end", Running, Unrecorded); err != nil {
		return err
	}
	rec.State = Unrecorded
	rec.MainSandbox = nil
	rec.OtherSandboxes = nil
	rec.endContainers()
	if rec.Ended.IsZero() {
		rec.Ended = time.Now()
	}
	return nil
}

// Recorded notes that Result, Files and Pending hold the last changes of a run that has ended.
func (rec *Record) Recorded() error {
	if err := rec.require("be recorded", Unrecorded); err != nil {
		return err
	}
	rec.State = rec.byChanges()
	return nil
}

// NeverBegan takes the place of [Record.Recorded] for a run whose prepare failed, and which so holds no work.
func (rec *Record) NeverBegan() error {
	if err := rec.require("be recorded", Unrecorded); err != nil {
		return err
	}
	rec.State = Unchanged
	rec.Result = rec.Baseline
	return nil
}

// NoteApplied notes what the work tree has been given, after an apply or an undo, and how many changes are left.
func (rec *Record) NoteApplied(applied, seen store.OID, pending int) {
	rec.Applied = applied
	rec.Seen = seen
	rec.Pending = pending
	if rec.hasLastChanges() {
		rec.State = rec.byChanges()
	}
}

// NoteBranched notes that all of the result has been put on a branch.
func (rec *Record) NoteBranched() {
	rec.Branched = rec.Result
	if rec.hasLastChanges() {
		rec.State = rec.byChanges()
	}
}

// NoteUnbranched notes that a branch has lost some of the result.
func (rec *Record) NoteUnbranched() {
	rec.Branched = ""
	if rec.hasLastChanges() {
		rec.State = rec.byChanges()
	}
}

func (rec *Record) hasLastChanges() bool { return !rec.State.Live() && rec.State != Unrecorded }

// byChanges returns the state of a run that has ended and been recorded.
func (rec *Record) byChanges() State {
	switch {
	case rec.Files == 0 && rec.Pending == 0 && !rec.appliedBeforeSync():
		return Unchanged
	case rec.Pending == 0 || rec.Result == rec.Branched:
		return Applied
	}
	return Unapplied
}

// appliedBeforeSync reports whether a sync has made applied changes part of the baseline.
func (rec *Record) appliedBeforeSync() bool {
	return slices.ContainsFunc(rec.Syncs, func(s Sync) bool { return s.Applied != s.Baseline })
}
