package branch

import (
	"context"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// onto returns the user's commit that the agent has rebased onto, or "" if it has not.
func (r *Round) onto() store.OID {
	if onto := r.run.Onto(); onto != nil {
		return onto.Commit
	}
	return ""
}

// rebase makes the history start at the commit that the agent has rebased onto, if it has.
// What came with that commit is then no work of the run's, and the user's commits that were rebased are.
func (h *history) rebase(ctx context.Context, onto *workspace.Onto) error {
	h.began = h.head(0)
	if onto == nil {
		return nil
	}
	changes, err := h.changes(ctx, h.origin, onto.Files)
	h.rebased = tree{}
	for p, c := range changes {
		h.rebased[p] = c.New
	}
	h.origin = onto.Files
	for i := range h.periods {
		h.periods[i].head = onto.Commit
	}
	return err
}

// startAtRebase describes a file that differs in the commit which the agent has rebased onto.
func (r *Round) startAtRebase(ctx context.Context, path string, onto store.Entry, f *file) error {
	committed, err := r.filesOf(ctx, r.onto())
	if err != nil {
		return err
	}
	f.committed = committed[path]
	f.start, _, err = r.history.carry(ctx, path, onto, 0)
	f.passing = f.start == f.end
	return err
}

// rebasedVersions returns the files of the user's commits that the agent has rebased. The sandbox's git has
// these as they are stored, so they need no conversion, and a filter would encrypt them a second time.
func (r *Round) rebasedVersions(ctx context.Context) (map[version]store.Entry, error) {
	versions := map[version]store.Entry{}
	if r.onto() == "" || r.history.began == "" {
		return versions, nil
	}
	commits, err := r.user.Output(ctx, nil, "rev-list", string(r.onto())+"..."+string(r.history.began))
	if err != nil {
		return nil, err
	}
	fields, err := r.user.ListFrom(ctx, strings.NewReader(commits),
		"diff-tree", "--stdin", "-r", "-m", "-z", "--no-commit-id", "--no-renames", "--no-abbrev")
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(fields, 2) {
		about := strings.Fields(strings.TrimPrefix(pair[0], ":")) // two modes, and then two blobs
		for side := range 2 {
			if e := (store.Entry{Mode: store.Mode(about[side]), OID: store.OID(about[2+side])}); e.Mode.IsFile() {
				versions[version{pair[1], e}] = e
			}
		}
	}
	return versions, nil
}

func (r *Round) isRebased(path string, raw store.Entry) bool {
	_, ok := r.rebased[version{path, raw}]
	return ok
}
