package branch

import (
	"context"
	"slices"

	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A history is a run's raw files over time. Syncs divide it into periods, and each
// sync makes the work that had been applied, and the user's edits, part of the baseline.
type history struct {
	periods  []period  // The last is the present one.
	baseline tree      // This is the last period's.
	began    store.OID // The run began at this commit of the user's.
	origin   store.OID // The agent's first commit lies on this commit of the store.
	// rebased has the files that differ in the commit which the agent has rebased onto, as that commit has them.
	rebased tree
	objects *objects
	prefix  string
}

// A period is the time up to a sync, or since the last.
type period struct {
	head    store.OID               // the user's commit
	work    map[string]store.Change // what was applied in it; in the last period, all that the agent has changed
	edits   map[string]store.Change // what the sync at its end brought in
	commits int                     // how many the agent had made by its end
}

func readHistory(ctx context.Context, run *state.Run, o *objects) (*history, error) {
	h := &history{origin: run.Origin, objects: o, prefix: string(run.Prefix)}
	var err error
	if h.baseline, err = h.files(ctx, run.Baseline); err != nil {
		return nil, err
	}
	present := state.Sync{Head: run.Head, Baseline: run.Baseline, Applied: run.Result, Commits: len(run.Commits)}
	all := append(slices.Clone(run.Syncs), present)
	for i, s := range all {
		p := period{head: store.OID(s.Head), commits: s.Commits}
		if p.work, err = h.changes(ctx, s.Baseline, s.Applied); err != nil {
			return nil, err
		}
		if i+1 < len(all) {
			if p.edits, err = h.changes(ctx, s.Applied, all[i+1].Baseline); err != nil {
				return nil, err
			}
		}
		h.periods = append(h.periods, p)
	}
	return h, h.rebase(ctx, run.Onto())
}

// files returns those of a commit of the run's store.
func (h *history) files(ctx context.Context, commit store.OID) (tree, error) {
	inWorkspace, err := h.objects.run.Files(ctx, commit)
	files := make(tree, len(inWorkspace))
	for p, e := range inWorkspace {
		files[h.prefix+p] = e
	}
	return files, err
}

// changes returns what differs between two commits of the run's store, by path. The Path of each change is within the workspace.
func (h *history) changes(ctx context.Context, from, to store.OID) (map[string]store.Change, error) {
	list, err := h.objects.run.Changes(ctx, from, to)
	byPath := make(map[string]store.Change, len(list))
	for _, c := range list {
		byPath[h.prefix+c.Path] = c
	}
	return byPath, err
}

func (h *history) present() int { return len(h.periods) - 1 }

func (h *history) head(period int) store.OID { return h.periods[period].head }

// periodOf returns the period in which the agent made its commit of that index.
func (h *history) periodOf(commit int) int {
	return slices.IndexFunc(h.periods, func(p period) bool { return commit < p.commits })
}

// firstWork returns the first period, from the given one on, that has work on a file. It returns -1 if there is none.
func (h *history) firstWork(path string, from int) int {
	for i := from; i < len(h.periods); i++ {
		if _, ok := h.periods[i].work[path]; ok {
			return i
		}
	}
	return -1
}

// baselineIn returns a file as it was when a period began.
func (h *history) baselineIn(period int, path string) store.Entry {
	for _, p := range h.periods[period:] {
		if c, ok := p.work[path]; ok {
			return c.Old
		}
		if c, ok := p.edits[path]; ok {
			return c.Old
		}
	}
	return h.baseline[path]
}

// result returns a file as the run has it now.
func (h *history) result(path string) store.Entry {
	if c, ok := h.periods[h.present()].work[path]; ok {
		return c.New
	}
	return h.baseline[path]
}

// userHad reports whether the user's work tree has held some bytes at a path.
func (h *history) userHad(path string, blob store.OID) bool {
	for i, p := range h.periods {
		if h.baselineIn(i, path).OID == blob || p.edits[path].Old.OID == blob {
			return true
		}
	}
	return false
}

// carry brings a version of a file from a period to the present, by merging the user's edits of each sync since.
// Two versions that have been carried differ only by the agent's work. If an edit conflicts, it returns the version as it was, and false.
func (h *history) carry(ctx context.Context, path string, version store.Entry, from int) (store.Entry, bool, error) {
	carried := version
	for _, p := range h.periods[from:] {
		edit, edited := p.edits[path]
		if !edited {
			continue
		}
		merged, ok, err := h.objects.merge(ctx, edit.Old, carried, edit.New)
		if !ok {
			return version, false, err
		}
		carried = merged
	}
	return carried, true, nil
}

// editedSince reports whether a sync has brought in an edit to a file since a period began.
func (h *history) editedSince(path string, from int) bool {
	return slices.ContainsFunc(h.periods[from:], func(p period) bool {
		_, edited := p.edits[path]
		return edited
	})
}
