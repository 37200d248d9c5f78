package changes

import (
	"context"
	"os"
	"path"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// sparseConflicts finds the new files that would replace a tracked file which a sparse checkout leaves out.
// The agent did not see that file, and nothing in the work tree shows that it is in the way.
func sparseConflicts(ctx context.Context, run *state.Run, changes []store.Change) ([]apply.Conflict, error) {
	var added []store.Change
	for _, c := range changes {
		if c.Old.Mode == store.Absent && c.New.Mode != store.Absent {
			added = append(added, c)
		}
	}
	if len(added) == 0 {
		return nil, nil
	}
	omitted, err := omittedFiles(ctx, string(run.Tree))
	if err != nil || len(omitted) == 0 {
		return nil, err
	}
	omittedBelow := map[string]string{}
	for file := range omitted {
		for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
			omittedBelow[dir] = max(omittedBelow[dir], file)
		}
	}
	var conflicts []apply.Conflict
	for _, c := range added {
		if omitted[c.Path] == c.New {
			continue // The agent has only checked it out.
		}
		obstacle := omittedBelow[c.Path]
		for at := c.Path; at != "."; at = path.Dir(at) {
			if omitted[at].Mode != store.Absent {
				obstacle = at
			}
		}
		if obstacle == "" {
			continue
		}
		if _, err := os.Lstat(filepath.Join(string(run.Tree), obstacle)); err == nil {
			continue // It is in the work tree after all, where it is judged like any other file.
		}
		reason := "git tracks " + obstacle + " outside your sparse checkout, where the agent did not see it; check it out first"
		conflicts = append(conflicts, apply.Conflict{Path: c.Path, Reason: apply.Reason(reason)})
	}
	return conflicts, nil
}

// omittedFiles returns the files below dir that git tracks and does not expect in the work tree.
func omittedFiles(ctx context.Context, dir string) (map[string]store.Entry, error) {
	repo, err := git.Discover(ctx, dir)
	if err != nil || repo.Top == "" {
		return nil, err
	}
	index, err := git.ReadIndex(ctx, repo.User().In(dir), func(_ string, omitted bool) bool { return omitted })
	files := map[string]store.Entry{}
	for file, e := range index {
		files[file] = store.Entry{Mode: store.Mode(e.Mode), OID: store.OID(e.Object)}
	}
	return files, err
}
