package missing

import (
	"context"
	"errors"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A verdict says what has become of a change in some version of its file.
type verdict int

const (
	rewritten verdict = iota
	removed
	present
)

// A judge tells whether a version of a file holds a change of the store.
type judge struct {
	store store.Store
	blobs *store.Reader
	sizes map[store.OID]int64
}

func newJudge(ctx context.Context, s store.Store, changes []store.Change) (*judge, error) {
	sizes, err := s.Sizes(ctx, changes)
	if err != nil {
		return nil, err
	}
	blobs, err := s.Reader(ctx)
	return &judge{store: s, blobs: blobs, sizes: sizes}, err
}

func (j *judge) close() { j.blobs.Close() }

// look judges the version here. It calls read only if it needs the content.
func (j *judge) look(ctx context.Context, c store.Change, here store.Entry, read func() (string, error)) (verdict, error) {
	allFiles := here.Mode.IsFile() && c.New.Mode.IsFile() && c.Old.Mode != store.Symlink
	switch {
	case here == c.New:
		return present, nil
	case here == c.Old:
		return removed, nil
	case !allFiles:
		return rewritten, nil
	case c.Old.Mode != c.New.Mode && here.Mode == c.Old.Mode:
		return removed, nil
	case here.OID == c.New.OID || c.Old.OID == c.New.OID:
		return present, nil
	case max(j.sizes[c.Old.OID], j.sizes[c.New.OID]) > apply.MaxMergeSize:
		return rewritten, nil
	}
	content, err := read()
	if errors.Is(err, fsutil.ErrTooLarge) {
		return rewritten, nil
	}
	if err != nil {
		return rewritten, err
	}
	return j.lookInText(ctx, c, content)
}

func (j *judge) lookInText(ctx context.Context, c store.Change, content string) (verdict, error) {
	changed, err := j.blobs.Text(c.New.OID)
	if err != nil {
		return rewritten, err
	}
	if content == changed { // Git stores it in another form.
		return present, nil
	}
	merged, err := j.store.Merge(ctx, j.blobs, strings.NewReader(content), c.Old.OID, c.New.OID, store.Labels{})
	switch {
	case err != nil || merged.Outcome == store.NotText:
		return rewritten, err
	case merged.Outcome == store.Clean && merged.Text == content:
		return present, nil
	case merged.Outcome == store.Clean:
		return removed, nil
	}
	// An edit next to the agent's lines is a conflict to git, although those lines are still there.
	original := ""
	if c.Old.Mode != store.Absent {
		original, err = j.blobs.Text(c.Old.OID)
	}
	if err != nil || !hasAddedLines(content, original, changed) {
		return rewritten, err
	}
	return present, nil
}

// hasAddedLines reports whether a change added lines that the file did not have, and content has all of them.
func hasAddedLines(content, original, changed string) bool {
	added := map[string]bool{}
	for line := range strings.Lines(changed) {
		added[line] = true
	}
	for line := range strings.Lines(original) {
		delete(added, line)
	}
	if len(added) == 0 {
		return false
	}
	for line := range strings.Lines(content) {
		delete(added, line)
	}
	return len(added) == 0
}
