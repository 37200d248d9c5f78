package workspace

import (
	"context"
	"os"
	"path"
	"slices"

	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A pathSet holds files, and the directories that lead to them, which end in a slash.
type pathSet map[treepath.Path]bool

// MarshalJSON keeps the bytes of the paths.
func (set pathSet) MarshalJSON() ([]byte, error) { return treepath.Map[bool](set).MarshalJSON() }

func (set pathSet) add(file string) {
	set[treepath.Path(file)] = true
	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		set[treepath.Path(dir+"/")] = true
	}
}

// addNewFiles adds the files that a commit of s has and the baseline lacks.
func (set pathSet) addNewFiles(ctx context.Context, s store.Store, baseline, commit store.OID) error {
	changes, err := s.Changes(ctx, baseline, commit)
	for _, c := range changes {
		if c.Old.Mode == store.Absent {
			set.add(c.Path)
		}
	}
	return err
}

// tracked returns the files that the baseline lacks and that no new rule may hide: those of the commits in given,
// and those of the agent's HEAD.
func (b *Baseline) tracked(
	ctx context.Context, dir volume.Dir, s store.Store, given []store.OID, agents func() ([]Commit, error),
) (pathSet, error) {
	set := pathSet{}
	// HEAD has tracked files also if its commits cannot be kept, or are all the user's own, as on another branch.
	if commits, err := agents(); err == nil && len(commits) > 0 {
		given = append(slices.Clone(given), commits[len(commits)-1].OID)
	} else if err := b.addFilesOfHead(ctx, set, dir, s); err != nil {
		return nil, unusable("the files that the agent has committed are not known: %w", err)
	}
	for _, commit := range slices.Compact(slices.Sorted(slices.Values(given))) {
		if commit == "" {
			continue
		}
		if err := set.addNewFiles(ctx, s, b.Commit, commit); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (b *Baseline) addFilesOfHead(ctx context.Context, set pathSet, dir volume.Dir, s store.Store) error {
	top, err := os.OpenRoot(dir.Top())
	if err != nil {
		return err
	}
	defer top.Close()
	head := b.headOf(top)
	if head == "" || head == b.Tip {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitsTimeout)
	defer cancel()
	theirs, err := b.fetchTheirs(ctx, top, s)
	defer os.RemoveAll(string(theirs))
	if err != nil {
		return err
	}
	return set.addNewFiles(ctx, theirs, b.Commit, head)
}
