package changes

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Edits are the user's changes to the work tree, each merged with the agent's. They must be closed.
type Edits struct {
	edits  []store.Change
	merged map[string]string // the text of each file that both changed
	sizes  map[store.OID]int64
	blobs  *store.Reader
}

// MergeEdits merges the user's edits with the run's unapplied changes. It fails if any of them conflict.
func MergeEdits(ctx context.Context, run *state.Run, edits []store.Change) (*Edits, error) {
	objects := run.Store()
	theirs, err := objects.Files(ctx, run.Result)
	if err != nil {
		return nil, err
	}
	agents, err := unapplied(ctx, run)
	if err != nil {
		return nil, err
	}
	sizes, err := objects.Sizes(ctx, slices.Concat(edits, agents))
	if err != nil {
		return nil, err
	}
	blobs, err := objects.Reader(ctx)
	if err != nil {
		return nil, err
	}
	m := &Edits{edits: edits, merged: map[string]string{}, sizes: sizes, blobs: blobs}
	var conflicts []string
	for _, e := range edits {
		i := slices.IndexFunc(agents, func(c store.Change) bool { return fsutil.Overlap(c.Path, e.Path) })
		if i < 0 || theirs[e.Path] == e.New && agents[i].Path == e.Path {
			continue
		}
		ok, err := m.merge(ctx, objects, e, agents[i])
		if err != nil {
			m.Close()
			return nil, err
		}
		if !ok {
			conflicts = append(conflicts, e.Path)
		}
	}
	if len(conflicts) > 0 {
		m.Close()
		problem := fmt.Errorf("nothing was brought in: you and the agent both changed %s", text.Some(conflicts))
		return nil, advice.About(advice.Sync, run.Name, problem, "resume without your changes, or set your version aside")
	}
	return m, nil
}

// merge reports whether the user's edit and the agent's change are to one file of text, and merge cleanly.
func (m *Edits) merge(ctx context.Context, objects store.Store, edit, agent store.Change) (bool, error) {
	allFiles := agent.Old.Mode.IsFile() && agent.New.Mode.IsFile() && edit.New.Mode.IsFile()
	largest := max(m.sizes[agent.Old.OID], m.sizes[agent.New.OID], m.sizes[edit.New.OID])
	if agent.Path != edit.Path || !allFiles || largest > apply.MaxMergeSize {
		return false, nil
	}
	ours, err := m.blobs.Text(edit.New.OID)
	if err != nil {
		return false, err
	}
	merged, err := objects.Merge(ctx, m.blobs, strings.NewReader(ours), agent.Old.OID, agent.New.OID, store.Labels{})
	m.merged[edit.Path] = merged.Text
	return merged.Outcome == store.Clean, err
}

// Close ends the reading of the store.
func (m *Edits) Close() { m.blobs.Close() }

// WriteLayer writes the edits as a tar archive, with a whiteout for each deletion.
func (m *Edits) WriteLayer(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, e := range store.DeletionsFirst(m.edits) {
		if err := m.writeEntry(archive, e); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (m *Edits) writeEntry(archive *tar.Writer, e store.Change) error {
	h := &tar.Header{Name: e.Path, Mode: 0o644, Size: m.sizes[e.New.OID], ModTime: time.Now()}
	switch e.New.Mode {
	case store.Absent:
		return archive.WriteHeader(tree.Whiteout(e.Path))
	case store.Symlink:
		target, err := m.blobs.Text(e.New.OID)
		if err != nil {
			return err
		}
		h.Typeflag = tar.TypeSymlink
		h.Linkname = target
		h.Size = 0
		return archive.WriteHeader(h)
	case store.Executable:
		h.Mode = 0o755
	}
	merged, isMerged := m.merged[e.Path]
	if isMerged {
		h.Size = int64(len(merged))
	}
	if err := archive.WriteHeader(h); err != nil {
		return err
	}
	if !isMerged {
		return m.blobs.Copy(archive, e.New.OID)
	}
	_, err := io.WriteString(archive, merged)
	return err
}
