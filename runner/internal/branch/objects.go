package branch

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// objects are the run's blobs, and those that a round makes of them on the way, such as merges.
type objects struct {
	run     store.Store
	scratch store.Store // It borrows the run's.
	blobs   *store.Reader
}

func openObjects(ctx context.Context, run *state.Run, scratch store.Store, format string) (*objects, error) {
	if err := scratch.Create(format); err != nil {
		return nil, err
	}
	if err := scratch.Borrow(filepath.Join(string(run.Store()), "objects")); err != nil {
		return nil, err
	}
	blobs, err := scratch.Reader(ctx)
	if err != nil {
		return nil, err
	}
	return &objects{run: run.Store(), scratch: scratch, blobs: blobs}, nil
}

// writeBlob gives a repository some bytes as they are.
func writeBlob(ctx context.Context, g git.Git, content io.Reader) (store.OID, error) {
	out, err := g.Output(ctx, content, "hash-object", "-w", "--no-filters", "--stdin")
	return store.OID(strings.TrimSpace(out)), err
}

func (o *objects) put(ctx context.Context, content io.Reader) (store.OID, error) {
	return writeBlob(ctx, git.Private(string(o.scratch)), content)
}

// sink is [objects.put] for a checkout.
func (o *objects) sink(ctx context.Context) func(*os.File, int64) (store.OID, error) {
	return func(f *os.File, _ int64) (store.OID, error) { return o.put(ctx, f) }
}

// merge combines two changes to one file. It reports false if they conflict.
func (o *objects) merge(ctx context.Context, base, ours, theirs store.Entry) (store.Entry, bool, error) {
	if whole, ok := pick(base, ours, theirs); ok {
		return whole, true, nil
	}
	if !base.Mode.IsFile() || !ours.Mode.IsFile() || !theirs.Mode.IsFile() {
		return store.Entry{}, false, nil
	}
	mode, _ := pick(base.Mode, ours.Mode, theirs.Mode) // There are only two, so one side has it.
	if oid, ok := pick(base.OID, ours.OID, theirs.OID); ok {
		return store.Entry{Mode: mode, OID: oid}, true, nil
	}
	sizes, err := o.scratch.Sizes(ctx, []store.Change{{Old: base, New: ours}, {New: theirs}})
	if err != nil || max(sizes[base.OID], sizes[ours.OID], sizes[theirs.OID]) > apply.MaxMergeSize {
		return store.Entry{}, false, err
	}
	ourText, err := o.blobs.Text(ours.OID)
	if err != nil {
		return store.Entry{}, false, err
	}
	labels := store.Labels{Ours: "ours", Theirs: "theirs"}
	merged, err := o.scratch.Merge(ctx, o.blobs, strings.NewReader(ourText), base.OID, theirs.OID, labels)
	if err != nil || merged.Outcome != store.Clean {
		return store.Entry{}, false, err
	}
	oid, err := o.put(ctx, strings.NewReader(merged.Text))
	return store.Entry{Mode: mode, OID: oid}, err == nil, err
}

// pick returns the side that has changed. It reports false if both have, and differ.
func pick[T comparable](base, ours, theirs T) (T, bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// keep makes a commit of just these files in the run's store.
func (o *objects) keep(ctx context.Context, files tree) (store.OID, error) {
	var present []store.Change
	for p, e := range files {
		if e.Mode != store.Absent {
			present = append(present, store.Change{Path: p, New: e})
		}
	}
	held, err := o.run.Sizes(ctx, present)
	if err != nil {
		return "", err
	}
	sizes, err := o.scratch.Sizes(ctx, present)
	if err != nil {
		return "", err
	}
	commit, err := o.run.Commit(ctx, "", func(w store.Writer) error {
		for _, c := range present {
			if held[c.New.OID] >= 0 {
				w.Set(c.Path, c.New)
			} else if err := w.Copy(c.Path, c.New, sizes[c.New.OID], o.blobs); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return commit, o.run.Sync()
}
