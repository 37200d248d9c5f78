package missing

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// These bound the search. Work that lies beyond them counts as missing, and so its run is kept.
const (
	maxCommits  = 1000
	maxVersions = 20  // that are read of one file
	maxNamed    = 100 // Git takes long to match more paths than this, so it is then given none.
)

// A history holds the versions of files that the user's repository has gained since a run began.
type history struct {
	// git runs no filter. The search goes on unasked, in any workspace, and a clone or an agent may have written
	// the attributes that choose a filter, and the script that it runs.
	git      git.Git
	prefix   string
	versions map[string][]store.Entry // by path in the workspace, oldest first
	branched map[stored]store.Entry   // what each version on a branch of the run was made of
}

func readHistory(ctx context.Context, run *state.Run, changes []store.Change) (history, error) {
	repo, err := git.Discover(ctx, string(run.Tree))
	if err != nil || repo.Top == "" {
		return history{}, err
	}
	h := history{prefix: string(run.Prefix), versions: map[string][]store.Entry{}}
	h.git, err = repo.User().WithoutFilters(ctx)
	if err != nil {
		return history{}, err
	}
	h.branched, err = h.readRounds(ctx, run)
	if err != nil {
		return history{}, err
	}
	args := []string{"rev-list", "--all", "--full-history", "--reverse", "--ignore-missing", "--max-count=" + strconv.Itoa(maxCommits)}
	if start := firstHead(run); start != "" {
		args = append(args, "^"+start)
	}
	paths := []string{"--"}
	for _, c := range changes {
		if len(changes) <= maxNamed {
			paths = append(paths, ":(literal)"+h.prefix+c.Path)
		}
	}
	commits, err := h.git.Output(ctx, nil, append(args, paths...)...)
	if err != nil {
		return history{}, err
	}
	// A stash is a merge, so merges are compared with their first parent.
	args = []string{"diff-tree", "--stdin", "-r", "-z", "--root", "--no-commit-id", "--no-renames", "--diff-merges=first-parent"}
	listing, err := h.git.Output(ctx, strings.NewReader(commits), append(args, paths...)...)
	if err != nil {
		return history{}, err
	}
	committed, err := store.ParseChanges(listing)
	for _, c := range committed {
		path, inWorkspace := strings.CutPrefix(c.Path, h.prefix)
		if inWorkspace && !slices.Contains(h.versions[path], c.New) {
			h.versions[path] = append(h.versions[path], c.New)
		}
	}
	return h, err
}

// firstHead returns the user's commit that the run began at, if there was one.
func firstHead(run *state.Run) string {
	if len(run.Syncs) > 0 {
		return run.Syncs[0].Head
	}
	return run.Head
}

// holds reports whether some commit has the change. A version that cannot be read does not count.
func (h history) holds(ctx context.Context, j *judge, c store.Change) bool {
	versions := h.versions[c.Path]
	isNew := func(v store.Entry) bool {
		raw, isBranched := h.branched[stored{c.Path, v}]
		return v == c.New || isBranched && raw == c.New
	}
	if slices.ContainsFunc(versions, isNew) {
		return true
	}
	return slices.ContainsFunc(versions[:min(len(versions), maxVersions)], func(v store.Entry) bool {
		read := sync.OnceValues(func() (string, error) { return h.checkedOut(ctx, c.Path, v) })
		if v.Mode.IsFile() && v.Mode == c.New.Mode && j.isPointerTo(read, c.New.OID) {
			return true
		}
		found, err := j.look(ctx, c, v, read)
		return err == nil && found == present
	})
}

// checkedOut returns a version as git would write it to the work tree, apart from its filter.
func (h history) checkedOut(ctx context.Context, path string, v store.Entry) (string, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := h.git.Command(ctx, "cat-file", "--filters", "--path="+h.prefix+path, string(v.OID))
	out, err := p.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := p.Start(); err != nil {
		return "", err
	}
	content, err := fsutil.ReadAll(out, apply.MaxMergeSize)
	if err != nil {
		stop()
		_ = p.Wait()
		return "", err
	}
	return string(content), p.Wait()
}

// filesOfFirstHead returns the files of the user's commit that the run began at, or nil if there is none to be read.
func filesOfFirstHead(ctx context.Context, run *state.Run) map[string]store.Entry {
	repo, err := git.Discover(ctx, string(run.Tree))
	if err != nil || repo.Top == "" || firstHead(run) == "" {
		return nil
	}
	files, err := store.FilesOf(ctx, repo.User(), store.OID(firstHead(run)))
	if err != nil {
		return nil
	}
	return files
}
