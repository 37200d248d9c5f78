package branch

import (
	"context"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// A file is one that the round may change.
type file struct {
	start, end store.Entry // The round brings the difference between these raw versions.

	// first says that no earlier round changed it. Only then are the next two set.
	first     bool
	committed store.Entry // This is stored, in the user's commit that start was checked out from.
	since     int         // The agent's applied work before this period is in that commit, or in start.

	// passing says that only the agent's commits change it, and that its result does not.
	passing bool
}

// A step is one of the agent's commits.
type step struct {
	message  string
	time     int64
	commit   store.OID      // of the run's store
	changes  []store.Change // those that are the agent's own, as it made them and with paths in the workspace
	versions tree           // all of its files, carried to the present
}

// plan finds the files that the branch lacks, and the agent's commits that lead to them.
func (r *Round) plan(ctx context.Context, selects func(string) bool) error {
	if err := r.readEarlier(ctx); err != nil {
		return err
	}
	r.noteDropped(ctx)
	changed := maps.Clone(r.earlier)
	for _, p := range r.history.periods {
		maps.Copy(changed, p.work)
	}
	for p := range r.history.rebased {
		changed[p] = store.Change{}
	}
	r.files = map[string]*file{}
	for p := range changed {
		f, err := r.describe(ctx, p)
		if err != nil {
			return err
		}
		switch {
		case f.passing || !f.first && f.start == f.end:
		case selects(p):
			r.files[p] = f
		default:
			r.Left++
		}
	}
	if len(r.files) == 0 {
		return nil
	}
	return r.planSteps(ctx, selects)
}

// describe works out where a file starts and ends in this round.
func (r *Round) describe(ctx context.Context, path string) (*file, error) {
	h := r.history
	f := &file{end: h.result(path)}
	if c, ok := r.earlier[path]; ok {
		f.start = c.New
		return f, nil
	}
	f.first = true
	if onto, ok := h.rebased[path]; ok {
		return f, r.startAtRebase(ctx, path, onto, f)
	}
	f.since = h.firstWork(path, 0)
	if f.since < 0 {
		f.passing = true
		f.since = h.present()
	}
	if err := r.skipCommittedWork(ctx, path, f); err != nil {
		return nil, err
	}
	committed, err := r.filesOf(ctx, h.head(f.since))
	if err != nil {
		return nil, err
	}
	f.committed = committed[path]
	f.start, _, err = h.carry(ctx, path, h.baselineIn(f.since, path), f.since)
	return f, err
}

// skipCommittedWork moves a file's start to after the user's last commit to it, if the branch has that commit.
// What was applied before then is in the commit, or else among the user's uncommitted changes.
func (r *Round) skipCommittedWork(ctx context.Context, path string, f *file) error {
	if f.since == r.history.present() {
		return nil
	}
	shared, err := r.filesOf(ctx, r.fork)
	if err != nil {
		return err
	}
	for i := r.history.present(); i > f.since; i-- {
		later, err := r.filesOf(ctx, r.history.head(i))
		if err != nil {
			return err
		}
		before, err := r.filesOf(ctx, r.history.head(i-1))
		if err != nil {
			return err
		}
		if later[path] == shared[path] && before[path] != shared[path] {
			f.since = i
		}
	}
	return nil
}

func (r *Round) planSteps(ctx context.Context, selects func(string) bool) error {
	done := map[string]bool{}
	if r.last != nil {
		for _, key := range r.last.Commits {
			done[key] = true
		}
	}
	now := tree{} // This has each file that a step has changed.
	from := r.history.origin
	for i, c := range r.run.Commits {
		parent := from
		from = c.OID
		if slices.ContainsFunc(keysOf(c), func(key string) bool { return done[key] }) {
			continue
		}
		changes, err := r.history.changes(ctx, parent, c.OID)
		if err != nil {
			return err
		}
		s := step{message: c.Message, time: c.Time, commit: c.OID, versions: tree{}}
		for _, p := range slices.Sorted(maps.Keys(changes)) {
			if !selects(p) {
				continue
			}
			if err := r.addToStep(ctx, &s, r.history.periodOf(i), changes[p], now); err != nil {
				return err
			}
		}
		r.steps = append(r.steps, s)
	}
	return nil
}

// addToStep adds a change that the agent committed in some period, unless the branch is better without it.
// What is left out here and is in the run's result comes with a later commit.
func (r *Round) addToStep(ctx context.Context, s *step, period int, c store.Change, now tree) (err error) {
	path := r.history.prefix + c.Path
	f := r.files[path]
	if f == nil {
		if f, err = r.describe(ctx, path); err != nil {
			return err
		}
	}
	if work := r.history.firstWork(path, period); work >= 0 && work < f.since {
		return nil // The user has committed this, and perhaps more.
	}
	if f.passing && f.start.Mode == store.Absent && f.committed.Mode != store.Absent {
		return nil // The sandbox never had this file of the user's, as in a sparse checkout.
	}
	version, carried, err := r.history.carry(ctx, path, c.New, period)
	if !carried {
		return err
	}
	if _, moved := now[path]; !moved && version == f.start {
		return nil // It is prepare's work, or the user's, or the branch has it.
	}
	r.files[path] = f
	now[path] = version
	s.versions[path] = version
	if !r.isRebased(path, c.New) {
		s.changes = append(s.changes, c)
	}
	return nil
}
