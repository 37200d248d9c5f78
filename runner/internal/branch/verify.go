package branch

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/convert"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// hashCheckout returns the raw form of some stored files, without keeping its bytes.
func (r *Round) hashCheckout(ctx context.Context, by *convert.Converter, stored tree) (tree, error) {
	return by.CheckOut(ctx, stored, func(f *os.File, size int64) (store.OID, error) {
		return store.Hash(f, size, r.run.Baseline)
	})
}

// noteOtherBytes checks out what the round has converted, which shows that a checkout works.
// It names the files whose bytes are then not the run's: a conversion may lose something, as it does for git add.
func (r *Round) noteOtherBytes(ctx context.Context, ends tree) error {
	stored := tree{}
	var unchanged []string
	for _, p := range slices.Sorted(maps.Keys(ends)) {
		f := r.files[p]
		if f.first && f.start != f.end && ends[p] == f.committed {
			unchanged = append(unchanged, r.inWorkspace(p))
		} else if !f.passing && ends[p] != r.tip[p] {
			stored[p] = ends[p]
		}
	}
	written, err := r.hashCheckout(ctx, r.convert, stored)
	if err != nil {
		return err
	}
	var other []string
	for _, p := range slices.Sorted(maps.Keys(written)) {
		if written[p] != r.files[p].end && written[p].Mode != store.Symlink {
			other = append(other, r.inWorkspace(p))
		}
	}
	if len(unchanged) > 0 {
		r.notef("to git, the run's change to %s is no change", text.Some(unchanged))
	}
	if len(other) > 0 {
		r.notef("git converts %s, so a checkout is not exactly what diff shows", text.Some(other))
	}
	return nil
}

// checkAgentsRules refuses a branch whose own .gitattributes, as the agent left them, would spoil its checkout.
func (r *Round) checkAgentsRules(ctx context.Context) error {
	final := r.final()
	var agents, changedNow []string
	for _, p := range r.ruleFiles() {
		f := r.files[p]
		if f != nil && f.start != f.end {
			agents = append(agents, p)
			changedNow = append(changedNow, p)
		} else if c, ok := r.earlier[p]; ok && c.Old != c.New {
			agents = append(agents, p)
		}
	}
	if len(agents) == 0 {
		return nil
	}
	onBranch := r.convert.By(func(ctx context.Context, p string) (string, error) {
		if slices.Contains(agents, p) {
			return r.storedRules(ctx, p, final[p])
		}
		return r.usersRules(ctx, p)
	})
	files := tree{}
	for p, e := range final {
		governed := slices.ContainsFunc(changedNow, func(rules string) bool { return governs(rules, p) })
		if e.Mode.IsFile() && (governed || r.files[p] != nil) {
			files[p] = e
		}
	}
	spoiled, err := r.spoiledBy(ctx, onBranch, files)
	if err != nil || len(spoiled) == 0 {
		return err
	}
	agents = slices.DeleteFunc(agents, func(rules string) bool {
		return !slices.ContainsFunc(spoiled, func(p string) bool { return governs(rules, p) })
	})
	return advice.Errorf("leave that change out; or apply it to the work tree, commit it there, and try again",
		"nothing was committed: with the agent's change to %s, a checkout of %s would be altered or not clean",
		r.some(agents), r.some(spoiled))
}

// spoiledBy lists the stored files that other rules than the user's would check out with other bytes, or would call modified.
func (r *Round) spoiledBy(ctx context.Context, other *convert.Converter, files tree) ([]string, error) {
	paths := slices.Sorted(maps.Keys(files))
	want, err := r.convert.Attributes(ctx, paths)
	if err != nil {
		return nil, err
	}
	got, err := other.Attributes(ctx, paths)
	if err != nil {
		return nil, err
	}
	var spoiled []string
	differing := tree{}
	for _, p := range paths {
		if got[p].Filter != want[p].Filter { // No filter is run at the agent's choice, not even to try it.
			spoiled = append(spoiled, p)
		} else if got[p] != want[p] {
			differing[p] = files[p]
		}
	}
	if len(spoiled) > 0 {
		return spoiled, nil
	}
	usual, err := r.hashCheckout(ctx, r.convert, differing)
	if err != nil {
		return nil, err
	}
	written, err := r.hashCheckout(ctx, other, differing)
	if err != nil {
		return failedFile(err)
	}

	if err := r.fetchCheckout(ctx, other, differing, written); err != nil {
		return failedFile(err)
	}
	added, err := other.Add(ctx, convert.Input{Files: written, From: r.objects.blobs, Index: differing, IgnoreSafeCRLF: true})
	if err != nil {
		return failedFile(err)
	}
	for _, p := range slices.Sorted(maps.Keys(differing)) {
		sameBytes := written[p].OID == usual[p].OID || written[p].OID == r.history.result(p).OID
		if !sameBytes || added[p].OID != differing[p].OID {
			spoiled = append(spoiled, p)
		}
	}
	return spoiled, nil
}

// fetchCheckout puts among the round's objects the raw files that they lack. Most are the run's own, and need no copy.
func (r *Round) fetchCheckout(ctx context.Context, by *convert.Converter, stored, raw tree) error {
	lacking := tree{}
	for p, e := range raw {
		if e.OID != r.history.result(p).OID {
			lacking[p] = stored[p]
		}
	}
	_, err := by.CheckOut(ctx, lacking, r.objects.sink(ctx))
	return err
}

// failedFile returns the file that an error is about, or else the error.
func failedFile(err error) ([]string, error) {
	if failed, ok := errors.AsType[*convert.Error](err); ok {
		return []string{failed.Path}, nil
	}
	return nil, err
}

// some names a few files as the user knows them.
func (r *Round) some(paths []string) string {
	names := make([]string, len(paths))
	for i, p := range paths {
		names[i] = r.inWorkspace(p)
	}
	return text.Some(names)
}
