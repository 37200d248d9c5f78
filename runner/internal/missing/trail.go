package missing

import (
	"context"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// maxApplies is how many of the latest applies are told apart. Earlier ones count as one.
const maxApplies = 20

// A trail is the run's work on one file. The user may have lost all of it, or only what the later applies brought.
type trail struct {
	path   string
	starts []start // The first is from before all of the work, and each other from before one apply.
	end    store.Entry
}

// A start is a version of a file from which some of the work leads to the end.
type start struct {
	store.Entry
	sinceSync bool // It is from before an apply that no sync has followed.
}

func (t trail) from(s start) store.Change {
	return store.Change{Path: t.path, Old: s.Entry, New: t.end}
}

// someChange returns one that is not empty. Every trail has a start that differs from its end.
func (t trail) someChange() store.Change {
	return t.from(t.starts[slices.IndexFunc(t.starts, func(s start) bool { return s.Entry != t.end })])
}

// trailsUpTo returns a trail for each file that the agent changed on the way to a commit, sorted by path.
func trailsUpTo(ctx context.Context, run *state.Run, end store.OID) ([]trail, error) {
	work, lastPeriod, err := workUpTo(ctx, run, end)
	if err != nil {
		return nil, err
	}
	byPath := map[string]trail{}
	inWork := map[string]bool{}
	for _, c := range work {
		inWork[c.Path] = true
		byPath[c.Path] = trail{path: c.Path, starts: []start{{Entry: c.Old}}, end: c.New}
	}
	applies := run.Applies[max(0, len(run.Applies)-maxApplies):]
	if len(applies) == 1 && len(run.Syncs) == 0 { // That is all of the work, and git need not be asked again.
		applies = nil
	}
	for _, a := range applies {
		changes, err := run.Store().Changes(ctx, a.Applied.Before, a.Applied.After)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			t := byPath[c.Path]
			// The work does not show an apply that another took back before the next sync.
			if !inWork[c.Path] || a.Syncs > lastPeriod[c.Path] {
				t.path = c.Path
				t.end = c.New
			}
			t.starts = append(t.starts, start{Entry: c.Old, sinceSync: a.Syncs == len(run.Syncs)})
			byPath[c.Path] = t
		}
	}
	var trails []trail
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		trails = append(trails, byPath[path])
	}
	return trails, nil
}

// changesOf returns the change from each start of each trail.
func changesOf(trails []trail) []store.Change {
	var changes []store.Change
	for _, t := range trails {
		for _, s := range t.starts {
			changes = append(changes, t.from(s))
		}
	}
	return changes
}

// follow judges the version here. If work was removed, it returns the earliest start from which that applies cleanly.
func (j *judge) follow(ctx context.Context, t trail, here store.Entry, read func() (string, error)) (start, verdict, error) {
	if here == t.end {
		return start{}, present, nil
	}
	for _, s := range slices.Backward(t.starts) {
		if s.Entry == here {
			return s, removed, nil
		}
	}
	ofAll := present
	judged := map[store.Entry]bool{t.end: true}
	for i, s := range t.starts {
		if judged[s.Entry] {
			continue
		}
		judged[s.Entry] = true
		found, err := j.look(ctx, t.from(s), here, read)
		if err != nil || found == removed {
			return s, found, err
		}
		if i == 0 {
			ofAll = found
		}
	}
	return t.starts[0], ofAll, nil
}
