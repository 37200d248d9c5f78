package changes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// holdsSecret starts the mark of a change that holds the secret whose name follows.
const holdsSecret = "it holds the value of the secret "

// leakKey stands for a version of a file in the record, since the path itself may hold the value.
func leakKey(c store.Change) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(string(c.New.OID)+c.Path)))
}

// findSecrets marks each change that holds a secret's value, those of commits too, whose messages it masks. That can
// only be done by the run's own supervisor, since no value is stored; any other marks all that could.
// The changes lead to result.
func (r *Recorder) findSecrets(ctx context.Context, result store.OID, changes []store.Change, commits []workspace.Commit) error {
	if !r.HasSecrets {
		return nil
	}
	synced, err := r.syncedWork(ctx, result)
	if err != nil {
		return err
	}
	changes = append(changes, synced...)
	from := r.Origin
	for i := range commits {
		more, err := r.Store().Changes(ctx, from, commits[i].OID)
		if err != nil {
			return err
		}
		changes = append(changes, more...)
		from = commits[i].OID
		if r.Vault != nil {
			commits[i].Message = r.Vault.Needles().MaskString(commits[i].Message)
		} else {
			commits[i].Message = "A commit whose message was not searched for secrets"
		}
	}
	blobs, err := r.Store().Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	leaks := map[string]string{}
	for _, c := range changes {
		known, searched := r.Leaks[leakKey(c)]
		switch {
		case c.New.Mode == store.Absent:
		case searched:
			leaks[leakKey(c)] = known
		case r.Vault == nil:
			leaks[leakKey(c)] = "it may hold a secret: the run ended before it was searched"
		default:
			finder := &secret.Finder{Needles: r.Vault.Needles()}
			_, _ = io.WriteString(finder, c.Path+"\x00")
			if err := blobs.Copy(finder, c.New.OID); err != nil {
				return err
			}
			if finder.Found != "" {
				leaks[leakKey(c)] = holdsSecret + finder.Found
			}
		}
	}
	r.Leaks = leaks
	return nil
}

// syncedWork returns the work that syncs have made part of the baseline, both as it was applied and as result has it.
// It is no longer among the changes, but an undo, a branch, a fork or an apply of lost work brings it back.
func (r *Recorder) syncedWork(ctx context.Context, result store.OID) ([]store.Change, error) {
	var work []store.Change
	paths := map[string]bool{}
	for _, sync := range r.Syncs {
		applied, err := r.Store().Changes(ctx, sync.Baseline, sync.Applied)
		if err != nil {
			return nil, err
		}
		work = append(work, applied...)
		for _, c := range applied {
			paths[c.Path] = true
		}
	}
	if len(work) == 0 {
		return nil, nil
	}
	now, err := r.Store().Changes(ctx, r.Origin, result)
	now = slices.DeleteFunc(now, func(c store.Change) bool { return !paths[c.Path] })
	return append(work, now...), err
}

// withMarks says of each change why it needs the user's say-so, if it does. The changes lead to commit.
func withMarks(ctx context.Context, run *state.Run, commit store.OID, raw []store.Change) ([]Change, error) {
	return withMarksIn(ctx, run.Store(), run, commit, raw)
}

// withMarksIn is [withMarks] for changes whose files are in another store than the run's.
func withMarksIn(ctx context.Context, s store.Store, run *state.Run, commit store.OID, raw []store.Change) ([]Change, error) {
	rules := risk.Rules{Tree: string(run.Tree), Watched: run.Watched, Uses: run.Uses}
	marks, err := rules.Marks(ctx, s, commit, raw)
	if err != nil {
		return nil, err
	}
	all := make([]Change, len(raw))
	for i, c := range raw {
		all[i] = Change{Change: c, Mark: marks[c.Path]}
		if leak, ok := run.Leaks[leakKey(c)]; ok {
			all[i].Mark = strings.TrimSuffix(leak+", and "+all[i].Mark, ", and ")
		}
	}
	return all, nil
}
