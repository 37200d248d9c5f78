package changes

import (
	"context"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A standing is the part of a record that an undo changes.
type standing struct {
	baseline, applied, seen store.OID
	files, pending          int
}

// recordWithout returns how the run would stand if its last apply had not happened.
func recordWithout(ctx context.Context, run *state.Run, last state.Apply) (s standing, err error) {
	objects := run.Store()
	s.applied, err = revert(ctx, objects, run.Applied, last.Applied)
	if err != nil {
		return s, err
	}
	s.seen, err = revert(ctx, objects, run.Seen, last.Seen)
	if err != nil {
		return s, err
	}
	s.baseline = run.Baseline
	if len(run.Syncs) > last.Syncs { // A sync has made the work part of the baseline.
		s.baseline, err = revert(ctx, objects, run.Baseline, last.Applied)
		if err != nil {
			return s, err
		}
	}
	all, err := objects.Changes(ctx, s.baseline, run.Result)
	if err != nil {
		return s, err
	}
	pending, err := objects.Changes(ctx, s.applied, run.Result)
	s.files = len(all)
	s.pending = len(pending)
	return s, err
}

// revert takes a move out of a commit, and keeps the user's edits that syncs have brought since.
// A file in which the two overlap goes back whole, so that the run offers too much and never too little.
func revert(ctx context.Context, objects store.Store, commit store.OID, m state.Move) (store.OID, error) {
	if commit == m.After {
		return m.Before, nil
	}
	back, err := objects.Changes(ctx, m.After, m.Before)
	if err != nil {
		return "", err
	}
	merged, err := mergeWithLaterEdits(ctx, objects, commit, m, back)
	if err != nil {
		return "", err
	}
	reverted, err := objects.Commit(ctx, commit, func(w store.Writer) error {
		for _, c := range store.DeletionsFirst(back) {
			file, ok := merged[c.Path]
			if !ok {
				w.Set(c.Path, c.New)
			} else if err := w.Put(c.Path, file.mode, int64(len(file.text)), strings.NewReader(file.text)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return reverted, objects.Sync()
}

type mergedFile struct {
	mode store.Mode
	text string
}

// mergeWithLaterEdits returns the files in which a change of back merges cleanly with what commit has gained since the move.
func mergeWithLaterEdits(
	ctx context.Context, objects store.Store, commit store.OID, m state.Move, back []store.Change,
) (map[string]mergedFile, error) {
	edits, err := objects.Changes(ctx, m.After, commit)
	if err != nil {
		return nil, err
	}
	edited := map[string]store.Entry{}
	for _, e := range edits {
		edited[e.Path] = e.New
	}
	sizes, err := objects.Sizes(ctx, append(edits, back...))
	if err != nil {
		return nil, err
	}
	blobs, err := objects.Reader(ctx)
	if err != nil {
		return nil, err
	}
	defer blobs.Close()
	files := map[string]mergedFile{}
	for _, c := range back {
		ours := edited[c.Path]
		allFiles := ours.Mode.IsFile() && c.Old.Mode.IsFile() && c.New.Mode.IsFile()
		if !allFiles || max(sizes[ours.OID], sizes[c.Old.OID], sizes[c.New.OID]) > apply.MaxMergeSize {
			continue
		}
		content, err := blobs.Text(ours.OID)
		if err != nil {
			return nil, err
		}
		merged, err := objects.Merge(ctx, blobs, strings.NewReader(content), c.Old.OID, c.New.OID, store.Labels{})
		if err != nil {
			return nil, err
		}
		if c.New.Mode != c.Old.Mode {
			ours.Mode = c.New.Mode
		}
		if merged.Outcome == store.Clean {
			files[c.Path] = mergedFile{ours.Mode, merged.Text}
		}
	}
	return files, nil
}
