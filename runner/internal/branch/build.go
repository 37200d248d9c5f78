package branch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/convert"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const uncommittedMessage = "Uncommitted changes at the start of the run"

// A commit is one that the round will make.
type commit struct {
	message string
	time    int64          // when it was written, or 0 for now
	changes []store.Change // of stored files
}

// A draft is a commit before it is merged with the branch.
type draft struct {
	commit
	versions tree // stored
}

// A version is a raw file.
type version struct {
	path string
	raw  store.Entry
}

// Build works out the round's commits, and checks all that can be checked without writing them.
// If it returns conflicts, the round cannot land.
func (r *Round) Build(ctx context.Context) ([]apply.Conflict, error) {
	if len(r.files) == 0 {
		return nil, nil
	}
	conflicts, err := r.build(ctx)
	if failed, ok := errors.AsType[*convert.Error](err); ok {
		hint := "leave that file out, or apply the run to the work tree"
		if missing, ok := errors.AsType[*convert.MissingFilterError](failed); ok {
			hint = missing.Remedy() + "; or " + hint
		}
		failed.Path = r.inWorkspace(failed.Path)
		return nil, advice.Wrap(fmt.Errorf("nothing was committed: git cannot convert %w", failed), hint)
	}
	return conflicts, err
}

func (r *Round) build(ctx context.Context) ([]apply.Conflict, error) {
	if conflicts, err := r.unseenFiles(ctx); len(conflicts) > 0 || err != nil {
		return conflicts, err
	}
	if err := r.adoptUsersRules(ctx); err != nil {
		return nil, err
	}
	if err := r.checkWorkTreeFilters(ctx); err != nil {
		return nil, err
	}
	drafts, err := r.drafts(ctx)
	if err != nil {
		return nil, err
	}
	if conflicts, err := r.replay(ctx, drafts); len(conflicts) > 0 || err != nil {
		return conflicts, err
	}
	if err := r.checkAgentsRules(ctx); err != nil {
		return nil, err
	}
	if err := r.noteOtherBytes(ctx, drafts[len(drafts)-1].versions); err != nil {
		return nil, err
	}
	return nil, r.checkCheckout(ctx)
}

// drafts converts each version of the round's files. The first draft has where they start, and the last where they end.
func (r *Round) drafts(ctx context.Context) ([]draft, error) {
	starts, err := r.storedStarts(ctx)
	if err != nil {
		return nil, err
	}
	// A filter may give other bytes each time, so no version is converted twice.
	known := maps.Clone(r.rebased)
	for p, f := range r.files {
		known[version{p, f.start}] = starts[p]
	}
	add := func(raw tree) (tree, error) {
		stored, missing := tree{}, tree{}
		for p, e := range raw {
			if found, ok := known[version{p, e}]; ok {
				stored[p] = found
			} else {
				missing[p] = e
			}
		}
		added, err := r.convert.Add(ctx, convert.Input{Files: missing, From: r.objects.blobs, Index: r.tip})
		for p, e := range added {
			stored[p] = e
			known[version{p, raw[p]}] = e
		}
		return stored, err
	}

	drafts := []draft{{commit{message: uncommittedMessage, time: r.run.Started.Unix()}, starts}}
	for _, s := range r.steps {
		versions, err := add(s.versions)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, draft{commit{message: s.message, time: s.time}, versions})
	}
	ends := tree{}
	for p, f := range r.files {
		ends[p] = f.end
	}
	if ends, err = add(ends); err != nil {
		return nil, err
	}
	return append(drafts, draft{commit{message: defaultMessage(r.run.Prompt, r.run.Name)}, ends}), nil
}

// storedStarts returns the stored form of each file's start. Where git would call the file unchanged, that is what the user committed.
func (r *Round) storedStarts(ctx context.Context) (tree, error) {
	starts, raw := tree{}, tree{}
	for p, f := range r.files {
		if f.first && f.start.OID == f.committed.OID && f.start.Mode != store.Absent {
			starts[p] = store.Entry{Mode: r.convert.Mode(f.start.Mode, f.committed.Mode), OID: f.start.OID}
		} else {
			raw[p] = f.start
		}
	}
	added, err := r.convert.Add(ctx, convert.Input{Files: raw, From: r.objects.blobs, Index: r.tip, IgnoreSafeCRLF: true})
	if err != nil {
		return nil, err
	}
	maps.Copy(starts, added)

	// A file is also unchanged if it is what a checkout writes. Adding that need not give the committed bytes again.
	doubtful := tree{}
	for p, e := range added {
		if f := r.files[p]; e.Mode.IsFile() && f.committed.Mode.IsFile() && e.OID != f.committed.OID {
			doubtful[p] = f.committed
		}
	}
	written, err := r.hashCheckout(ctx, r.convert, doubtful)
	if _, failed := errors.AsType[*convert.Error](err); err != nil && !failed {
		return nil, err
	}
	for p, e := range written {
		if e.OID == r.files[p].start.OID {
			starts[p] = store.Entry{Mode: starts[p].Mode, OID: doubtful[p].OID}
		}
	}
	return starts, nil
}

// final returns the stored files that the branch ends with.
func (r *Round) final() tree {
	files := tree{}
	maps.Copy(files, r.tip)
	for _, c := range r.netChanges() {
		if c.New.Mode == store.Absent {
			delete(files, c.Path)
		} else {
			files[c.Path] = c.New
		}
	}
	return files
}

// netChanges returns how the stored files differ from before the round to after it.
func (r *Round) netChanges() []store.Change {
	ends := tree{}
	for _, commit := range r.commits {
		for _, c := range commit.changes {
			ends[c.Path] = c.New
		}
	}
	var changes []store.Change
	for _, p := range slices.Sorted(maps.Keys(ends)) {
		if ends[p] != r.tip[p] {
			changes = append(changes, store.Change{Path: p, Old: r.tip[p], New: ends[p]})
		}
	}
	return changes
}
