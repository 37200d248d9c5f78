package branch

import (
	"context"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// An Offer is some versions of files that the round would commit, as changes by the agent, and the commit of the run's store that has them.
type Offer struct {
	Commit  store.OID
	Changes []store.Change
}

// Offers returns every version that the round would commit and that is the agent's: first the result's, then those of the agent's commits.
func (r *Round) Offers(ctx context.Context) ([]Offer, error) {
	result := Offer{Commit: r.run.Result}
	for _, p := range slices.Sorted(maps.Keys(r.files)) {
		result.Changes = append(result.Changes, store.Change{Path: r.inWorkspace(p), New: r.files[p].end})
	}
	offers := []Offer{result}
	for _, s := range r.steps {
		offers = append(offers, Offer{s.commit, s.changes})
	}
	for i, o := range offers {
		var changes, links []store.Change
		for _, c := range o.Changes {
			path := r.history.prefix + c.Path
			c.Old = r.beforeWork(path)
			if c.New == c.Old {
				continue
			}
			// With core.symlinks off, a link is checked out as a file that holds its target, and is added as a link again.
			if c.New.Mode.IsFile() && r.convert.Mode(c.New.Mode, r.tip[path].Mode) == store.Symlink {
				c.New.Mode = store.Symlink
				links = append(links, c)
			}
			changes = append(changes, c)
		}
		offers[i].Changes = changes
		if len(links) > 0 {
			var err error
			if offers[i].Commit, err = r.run.Store().With(ctx, o.Commit, links); err != nil {
				return nil, err
			}
		}
	}
	return offers, nil
}

// beforeWork returns one of the round's files without the agent's work. That is not the baseline's version if the work
// was applied before a sync. To allow a change into the work tree is not to allow it onto a branch that will be pushed.
func (r *Round) beforeWork(path string) store.Entry {
	if period := r.history.firstWork(path, r.files[path].since); period >= 0 {
		return r.history.baselineIn(period, path)
	}
	return r.history.baseline[path]
}

// Changes returns the raw changes that a round which has been built makes, all told.
func (r *Round) Changes() []store.Change {
	var changes []store.Change
	for _, c := range r.netChanges() {
		f := r.files[c.Path]
		change := store.Change{Path: r.inWorkspace(c.Path), Old: f.start, New: f.end}
		if f.start == f.end {
			change.Old = c.Old
		}
		changes = append(changes, change)
	}
	return changes
}

// Unshown lists the files of which the agent's commits hold a version that the user neither had nor was shown.
func (r *Round) Unshown() []string {
	paths := map[string]bool{}
	for _, s := range r.steps {
		for _, c := range s.changes {
			path := r.history.prefix + c.Path
			f := r.files[path]
			known := slices.Contains([]store.OID{f.start.OID, f.end.OID, f.committed.OID}, s.versions[path].OID)
			if c.New.Mode != store.Absent && !known && !r.history.userHad(path, c.New.OID) {
				paths[c.Path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// Commits counts those of a round that has been built.
func (r *Round) Commits() int { return len(r.commits) }
