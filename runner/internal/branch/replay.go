package branch

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/convert"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A placing says how the versions of one file go onto the branch.
type placing struct {
	from  int         // The branch is past the drafts before this one.
	merge bool        // The branch has changes of its own, which each version is merged with.
	base  store.Entry // This is the stored version that both began with.
}

// replay turns the drafts into commits on the branch. Only the last draft can conflict: a version before it that does not fit is passed over.
func (r *Round) replay(ctx context.Context, drafts []draft) ([]apply.Conflict, error) {
	placings, err := r.placings(ctx, drafts)
	if err != nil {
		return nil, err
	}
	files := newLayout(r.tip)
	var conflicts []apply.Conflict
	for i, d := range drafts {
		isLast := i == len(drafts)-1
		var changes []store.Change
		for _, p := range slices.Sorted(maps.Keys(d.versions)) {
			version := d.versions[p]
			fits := true
			how := placings[p]
			switch {
			case r.files[p].passing && (i == 0 || isLast):
				version = r.tip[p]
			case i < how.from:
				continue
			case how.merge:
				if version, fits, err = r.mergeStored(ctx, p, how.base, version); err != nil {
					return nil, err
				}
			}
			if fits && version != files.entries[p] {
				changes = append(changes, store.Change{Path: p, Old: files.entries[p], New: version})
			} else if !fits && isLast {
				conflicts = append(conflicts, apply.Conflict{Path: r.inWorkspace(p), Reason: reasonFor(how.base, r.tip[p], d.versions[p])})
			}
		}
		for _, c := range store.DeletionsFirst(changes) {
			if obstacle := files.set(c.Path, c.New); obstacle == "" {
				d.changes = append(d.changes, c)
			} else if isLast {
				conflicts = append(conflicts, apply.Conflict{Path: r.inWorkspace(c.Path), Reason: obstacle})
			}
		}
		if len(d.changes) > 0 {
			r.commits = append(r.commits, d.commit)
		}
	}
	if len(r.netChanges()) == 0 {
		r.commits = nil
	}
	return conflicts, nil
}

func (r *Round) placings(ctx context.Context, drafts []draft) (map[string]placing, error) {
	placings := map[string]placing{}
	synced := tree{}
	for p, f := range r.files {
		how := placing{base: drafts[0].versions[p]}
		if f.first {
			how.base = f.committed
		}
		if r.tip[p] != how.base {
			// The branch may have one of the versions, as when it has been reset to the middle of a round.
			has := slices.IndexFunc(drafts, func(d draft) bool { e, ok := d.versions[p]; return ok && e == r.tip[p] })
			how.from = max(has, 0)
			how.merge = has < 0
		}
		if how.merge && r.history.editedSince(p, r.lastPeriod()) {
			synced[p] = r.history.baseline[p]
		}
		placings[p] = how
	}
	// If the branch has the very version that a sync brought in, the agent has merged with it already.
	synced, err := r.convert.Add(ctx, convert.Input{Files: synced, From: r.objects.blobs, Index: r.tip, IgnoreSafeCRLF: true})
	for p, e := range synced {
		if e == r.tip[p] {
			placings[p] = placing{from: 1}
		}
	}
	return placings, err
}

func reasonFor(base, ours, theirs store.Entry) apply.Reason {
	switch {
	case base.Mode == store.Absent:
		return "the branch has another file of that name"
	case ours.Mode == store.Absent:
		return "the run changed it, and it was deleted or renamed on the branch"
	case theirs.Mode == store.Absent:
		return "the run deleted it, and it was changed on the branch"
	}
	return "the run's change overlaps one on the branch"
}

// mergeStored merges a version of a file with the branch's. It reports false if they conflict.
// What a filter stores, such as ciphertext, cannot be merged, so such a file is merged as it is checked out.
func (r *Round) mergeStored(ctx context.Context, path string, base, theirs store.Entry) (store.Entry, bool, error) {
	stored := []store.Entry{base, r.tip[path], theirs}
	if whole, ok := pick(base, r.tip[path], theirs); ok {
		return whole, true, nil
	}
	filtered := r.attributes[path].Filter != ""
	var forms []store.Entry
	for _, e := range stored {
		form, err := r.mergeable(ctx, path, e, filtered)
		if err != nil {
			return store.Entry{}, false, err
		}
		forms = append(forms, form)
	}
	merged, ok, err := r.objects.merge(ctx, forms[0], forms[1], forms[2])
	if !ok {
		return store.Entry{}, false, err
	}
	if i := slices.Index(forms[1:], merged); i >= 0 {
		return stored[1+i], true, nil
	}
	if filtered {
		added, err := r.convert.Add(ctx, convert.Input{Files: tree{path: merged}, From: r.objects.blobs, Index: r.tip})
		return added[path], true, err
	}
	content, err := r.objects.blobs.Text(merged.OID)
	if err != nil {
		return store.Entry{}, false, err
	}
	merged.OID, err = writeBlob(ctx, r.staging, strings.NewReader(content))
	return merged, true, err
}

// mergeable puts a stored file among the round's objects, in the form in which it is merged.
func (r *Round) mergeable(ctx context.Context, path string, e store.Entry, filtered bool) (store.Entry, error) {
	if !e.Mode.IsFile() {
		return e, nil
	}
	if !filtered {
		return e, r.copyBlob(ctx, e.OID)
	}
	written, err := r.convert.CheckOut(ctx, tree{path: e}, r.objects.sink(ctx))
	return written[path], err
}

// copyBlob copies a blob of the user's repository to the round's objects.
func (r *Round) copyBlob(ctx context.Context, blob store.OID) error {
	read := r.staging.Command(ctx, "cat-file", "blob", string(blob))
	return pipe(read, func(content io.Reader) error {
		_, err := r.objects.put(ctx, content)
		return err
	})
}
