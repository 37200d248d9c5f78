package workspace

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// An Onto is the commit of the user's on which the agent's commits lie, where that is not the one that the run began at.
// A rebase does that, and so does amending the user's commit or working on another branch.
type Onto struct {
	Commit store.OID `json:"commit"` // This is its name in the user's repository.
	Files  store.OID `json:"files"`  // This commit of the store has its files, by the baseline's rules.
}

// rebuildOnto commits the files of the user's commit onto, from which the agent's commits lead to tip.
//
// A file that the user had never committed is taken along by a rebase, in the commit of the uncommitted changes.
// Unless the agent has changed it, it counts as a file of onto, so that it is not published as the agent's work.
func (sc *scan) rebuildOnto(ctx context.Context, theirs store.Store, onto, tip store.OID, s store.Store) (store.OID, error) {
	changes, err := theirs.Changes(ctx, sc.Tip, onto)
	if err != nil {
		return "", err
	}
	untracked := map[string]bool{}
	if sc.History.Head != "" {
		uncommitted, err := theirs.Changes(ctx, sc.History.Head, sc.Tip)
		if err != nil {
			return "", err
		}
		for _, c := range uncommitted {
			untracked[c.Path] = c.Old.Mode == store.Absent
		}
	}
	agents, err := theirs.Changes(ctx, sc.Tip, tip)
	if err != nil {
		return "", err
	}
	for _, c := range agents {
		delete(untracked, c.Path)
	}
	changes = slices.DeleteFunc(changes, func(c store.Change) bool {
		movesSubmodule := c.New.Mode == submoduleMode && (c.Old.Mode == submoduleMode || c.Old.Mode == store.Absent)
		return untracked[c.Path] && c.New.Mode == store.Absent || movesSubmodule || sc.History.isOutside(c.Path)
	})
	if err := sc.History.checkRebuildable(changes); err != nil {
		return "", err
	}
	return sc.rebuild(ctx, theirs, changes, s, sc.Commit)
}

// isOutside reports whether a sparse checkout leaves out a file.
func (h *History) isOutside(file string) bool {
	_, found := slices.BinarySearch(h.Outside, treepath.Path(file))
	for dir := path.Dir(file); dir != "." && !found; dir = path.Dir(dir) {
		_, found = slices.BinarySearch(h.Outside, treepath.Path(dir+"/"))
	}
	return found
}

// checkRebuildable refuses a change that the sandbox's files cannot show.
// In a commit that was rebased it may be the user's own work, which a branch must not drop.
func (h *History) checkRebuildable(changes []store.Change) error {
	for _, c := range changes {
		if c.Old.Mode == submoduleMode || c.New.Mode == submoduleMode {
			return fmt.Errorf("they were rebased, and change the submodule %s", text.Name(c.Path))
		}
		if h.isOutside(c.Path) {
			return fmt.Errorf("they were rebased, and change %s, which lies outside the sparse checkout", text.Name(c.Path))
		}
	}
	return nil
}
