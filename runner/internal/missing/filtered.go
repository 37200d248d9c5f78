package missing

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// This file knows a filtered file in a commit without running its filter. Any other counts as missing, and its run is kept.

// A stored is a version of a file as the user's repository has it.
type stored struct {
	path string // in the workspace
	store.Entry
}

// readRounds returns the run's own version for each that its latest applies to a branch have committed.
func (h history) readRounds(ctx context.Context, run *state.Run) (map[stored]store.Entry, error) {
	branched := map[stored]store.Entry{}
	for _, round := range run.Rounds[max(0, len(run.Rounds)-maxApplies):] {
		if round.Tip == round.From {
			continue
		}
		committed, err := store.FilesOf(ctx, h.git, round.Tip)
		if err != nil { // Git has dropped the commit.
			continue
		}
		changed, err := h.changedIn(ctx, round, committed)
		if err != nil {
			continue
		}
		raw, err := run.Store().Files(ctx, round.After)
		if err != nil {
			return nil, err
		}
		for path, e := range raw {
			if version, ok := changed[h.prefix+path]; ok {
				branched[stored{path, version}] = e
			}
		}
	}
	return branched, nil
}

// changedIn returns those files of a round's tip that the round itself committed. The others may be the user's.
func (h history) changedIn(ctx context.Context, round state.Round, files map[string]store.Entry) (map[string]store.Entry, error) {
	if round.From == "" {
		return files, nil
	}
	before, err := store.FilesOf(ctx, h.git, round.From)
	for path, e := range before {
		if files[path] == e {
			delete(files, path)
		}
	}
	return files, err
}

// isPointerTo reports whether read gives the git-lfs pointer for a blob of the store.
// The format is at https://github.com/git-lfs/git-lfs/blob/main/docs/spec.md.
func (j *judge) isPointerTo(read func() (string, error), blob store.OID) bool {
	content, err := read()
	if err != nil || !strings.HasPrefix(content, "version https://git-lfs.github.com/spec/v1\n") {
		return false
	}
	sum := sha256.New()
	if err := j.blobs.Copy(sum, blob); err != nil {
		return false
	}
	return strings.Contains(content, fmt.Sprintf("\noid sha256:%x\n", sum.Sum(nil)))
}
