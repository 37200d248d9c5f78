package changes

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Merge is what it takes to bring the user's edits into a run's sandbox.
// Where the two sides conflict, it keeps the work of both.
type Merge struct {
	Writes    []store.Change // These lead from the run's result to the merged files, and are sorted by path.
	Conflicts []SyncConflict // These are sorted by path.
	Absorbed  []store.Change // These unapplied changes of the agent's are wholly among the user's edits.

	objects store.Store
	texts   map[string]string // Each is written in the place of the content that its write names.
}

// A SyncConflict is a path that the user and the agent changed in ways that do not merge.
// Both sentences are for the user and for the agent alike.
type SyncConflict struct {
	Path    string
	Reason  string // Reason says what the two did.
	Outcome string // Outcome says what the merge makes of that.
}

// A merger makes a [Merge].
type merger struct {
	objects store.Store
	blobs   *store.Reader
	sizes   map[store.OID]int64

	agents    map[string]store.Change // These are the agent's changes that have not been applied.
	files     map[string]store.Entry  // These are the sandbox's files, with the edits that have been merged so far.
	users     map[string]bool         // The user has a file at these paths, and has edited it.
	displaced map[string]store.Entry  // These versions of the agent's have lost their paths to the user's.
	texts     map[string]string
	conflicts map[string]SyncConflict
}

// MergeEdits merges the user's edits with the run's unapplied changes. It writes nothing.
func MergeEdits(ctx context.Context, run *state.Run, edits []store.Change) (*Merge, error) {
	objects := run.Store()
	before, err := objects.Files(ctx, run.Result)
	if err != nil {
		return nil, err
	}
	agents, err := unapplied(ctx, run)
	if err != nil {
		return nil, err
	}
	m := &merger{
		objects: objects, files: maps.Clone(before),
		agents: map[string]store.Change{}, users: map[string]bool{}, displaced: map[string]store.Entry{},
		texts: map[string]string{}, conflicts: map[string]SyncConflict{},
	}
	for _, c := range agents {
		m.agents[c.Path] = c
	}
	m.sizes, err = objects.Sizes(ctx, slices.Concat(edits, agents))
	if err != nil {
		return nil, err
	}
	m.blobs, err = objects.Reader(ctx)
	if err != nil {
		return nil, err
	}
	defer m.blobs.Close()
	var absorbed []store.Change
	for _, edit := range edits {
		if err := m.mergeEdit(ctx, edit.Path, edit.New); err != nil {
			return nil, err
		}
		if agent, changed := m.agents[edit.Path]; changed && m.mergedTo(edit.Path, edit.New) {
			absorbed = append(absorbed, agent)
		}
	}
	m.setAside()

	merge := &Merge{Writes: difference(before, m.files, m.texts), Absorbed: absorbed, objects: objects, texts: m.texts}
	for _, path := range slices.Sorted(maps.Keys(m.conflicts)) {
		merge.Conflicts = append(merge.Conflicts, m.conflicts[path])
	}
	return merge, nil
}

// mergeEdit takes the user's version of one path.
func (m *merger) mergeEdit(ctx context.Context, path string, user store.Entry) error {
	if user.Mode != store.Absent {
		m.users[path] = true
	}
	agent, changed := m.agents[path]
	switch {
	case !changed && user.Mode == store.Absent:
		delete(m.files, path)
	case !changed:
		m.files[path] = user
	case user == agent.New || user == agent.Old:
	case user.Mode == store.Absent:
		m.conflict(path, "the user deleted it and the agent changed it", "the agent's version is kept")
	case agent.New.Mode == store.Absent:
		m.files[path] = user
		m.conflict(path, "the user changed it and the agent deleted it", "the user's version is kept")
	case user.Mode.IsFile() && agent.New.Mode.IsFile():
		return m.mergeFile(ctx, user, agent)
	default:
		m.displace(path, user, "both changed it, and one has a symlink there")
	}
	return nil
}

// mergeFile merges two versions of a regular file: the mode and the content, each by itself.
func (m *merger) mergeFile(ctx context.Context, user store.Entry, agent store.Change) error {
	path := agent.Path
	base := agent.Old
	if !base.Mode.IsFile() { // Both sides made the file anew.
		base = store.Entry{}
	}
	merged := user
	switch {
	case user.Mode == base.Mode:
		merged.Mode = agent.New.Mode
	case base.Mode == store.Absent && user.Mode != agent.New.Mode:
		merged.Mode = store.Executable
		m.conflict(path, "both added it, and only one made it executable", "it is executable")
	}
	switch {
	case user.OID == base.OID:
		merged.OID = agent.New.OID
	case agent.New.OID == base.OID || agent.New.OID == user.OID:
	case max(m.sizes[base.OID], m.sizes[agent.New.OID], m.sizes[user.OID]) > apply.MaxMergeSize:
		m.displace(path, user, "both changed it, and it is too large to merge")
		return nil
	default:
		content, err := m.mergeContent(ctx, agent.New.OID, base.OID, user.OID)
		if err != nil {
			return err
		}
		if content.Outcome == store.NotText {
			m.displace(path, user, "both changed it, and it is not text")
			return nil
		}
		if content.Outcome == store.Markers {
			m.conflict(path, "both changed the same lines", "it has conflict markers")
		}
		oid, err := store.Hash(strings.NewReader(content.Text), int64(len(content.Text)), user.OID)
		if err != nil {
			return err
		}
		if oid != user.OID {
			m.texts[path] = content.Text
		}
	}
	m.files[path] = merged
	return nil
}

func (m *merger) mergeContent(ctx context.Context, agent, base, user store.OID) (store.Merged, error) {
	ours, err := m.blobs.Text(agent)
	if err != nil {
		return store.Merged{}, err
	}
	labels := store.Labels{Ours: risk.AgentLabel, Theirs: risk.UserLabel}
	return m.objects.Merge(ctx, m.blobs, strings.NewReader(ours), base, user, labels)
}

// mergedTo reports whether a path has merged cleanly, and to that very version.
func (m *merger) mergedTo(path string, version store.Entry) bool {
	_, conflicts := m.conflicts[path]
	_, hasText := m.texts[path]
	return !conflicts && !hasText && m.files[path] == version
}

func (m *merger) conflict(path, reason, outcome string) {
	m.conflicts[path] = SyncConflict{Path: path, Reason: reason, Outcome: outcome}
}

// difference lists the changes from one set of files to another. A file that has a text always counts as changed.
func difference(before, after map[string]store.Entry, texts map[string]string) []store.Change {
	var changes []store.Change
	for path, old := range before {
		if _, kept := after[path]; !kept {
			changes = append(changes, store.Change{Path: path, Old: old})
		}
	}
	for path, entry := range after {
		if _, hasText := texts[path]; hasText || entry != before[path] {
			changes = append(changes, store.Change{Path: path, Old: before[path], New: entry})
		}
	}
	slices.SortFunc(changes, func(a, b store.Change) int { return strings.Compare(a.Path, b.Path) })
	return changes
}
