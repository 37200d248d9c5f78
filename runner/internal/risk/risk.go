package risk

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/uses"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Watched holds the paths of one workspace that are marked although their names do not say so, and why.
type Watched map[treepath.Path]string

// MarshalJSON keeps the bytes of the paths.
func (w Watched) MarshalJSON() ([]byte, error) { return treepath.Map[string](w).MarshalJSON() }

// Add watches a path of the host, each symlink on the way to it and where they
// end, as far as these lie in the workspace. None of them need exist.
func (w Watched) Add(workspace, file, reason string) {
	for _, p := range uses.Follow(file, uses.HostLink).Via {
		if rel, ok := strings.CutPrefix(p, workspace+"/"); ok && treepath.Check(rel) == nil && w[treepath.Path(rel)] == "" {
			w[treepath.Path(rel)] = reason
		}
	}
}

// AddLinks watches what the marked ones among the workspace's symlinks lead to:
// if .envrc is a link to scripts/env.sh, changing that script is changing .envrc.
func (w Watched) AddLinks(workspace string, links []string) {
	reasonFor := w.matcher()
	for _, link := range slices.Sorted(slices.Values(links)) {
		if reason := reasonFor(link, true); reason != "" {
			w.Add(workspace, path.Join(workspace, link), reason)
			reasonFor = w.matcher()
		}
	}
}

// matcher returns the function that says why a path is marked, by its name or by w as it is now.
func (w Watched) matcher() func(file string, symlink bool) string {
	paths := slices.Sorted(maps.Keys(w))
	folded := make([]string, len(paths))
	for i, p := range paths {
		folded[i] = fold(string(p))
	}
	return func(file string, symlink bool) string {
		if reason := byName(file, symlink); reason != "" {
			return reason
		}
		file = fold(file)
		for i, watched := range folded {
			if fsutil.Within(file, watched) || symlink && fsutil.Within(watched, file) {
				return w[paths[i]]
			}
		}
		return ""
	}
}

// Rules are what is marked in one work tree, besides what is marked in all.
type Rules struct {
	Tree    string // its real path
	Watched Watched
	Uses    []uses.Use
}

// Marks returns the reason for each marked change. The changes lead to the commit result.
func (r Rules) Marks(ctx context.Context, s store.Store, result store.OID, changes []store.Change) (map[string]string, error) {
	marks, err := contentMarks(ctx, s, changes)
	if err != nil {
		return nil, err
	}
	watched := r.Watched.matcher()
	used := uses.MatchersOf(r.Uses)
	for _, c := range changes {
		symlink := c.New.Mode == store.Symlink
		reason := watched(c.Path, symlink)
		if reason == "" {
			reason = used.Reason(c.Path, symlink)
		}
		switch {
		case reason == "":
		case marks[c.Path] == "":
			marks[c.Path] = reason
		default:
			marks[c.Path] = reason + ", and " + marks[c.Path]
		}
	}
	if err := r.markLayout(ctx, s, result, changes, marks); err != nil {
		return nil, err
	}
	return marks, nil
}

// markLayout adds the marks that depend on the rest of the tree: for symlinks that leave it, and for planted repositories.
func (r Rules) markLayout(ctx context.Context, s store.Store, result store.OID, changes []store.Change, marks map[string]string) error {
	if !slices.ContainsFunc(changes, func(c store.Change) bool { return c.New.Mode == store.Symlink || isRepositoryFile(c.Path) }) {
		return nil
	}
	files, links, err := readTree(ctx, s, result)
	if err != nil {
		return err
	}
	// The work tree after an apply: the result, and the host's links that the sandbox never saw.
	readLink := func(p string) string {
		rel, _ := strings.CutPrefix(p, r.Tree+"/")
		if files[fold(rel)] || files[fold(rel)+"/"] {
			return links[rel]
		}
		return uses.HostLink(p)
	}
	for _, c := range changes {
		switch {
		case c.New.Mode == store.Symlink && uses.Follow(path.Join(r.Tree, c.Path), readLink).Leaves(r.Tree):
			marks[c.Path] = outward
		case c.New.Mode != store.Absent && isRepositoryFile(c.Path) && files[path.Join(path.Dir(fold(c.Path)), "head")]:
			// Git takes any directory with these for a repository, and a shell prompt then obeys its config.
			marks[c.Path] = Control
		}
	}
	return nil
}

func isRepositoryFile(p string) bool {
	return slices.Contains([]string{"head", "config", "config.worktree", "commondir"}, fold(path.Base(p)))
}

// readTree returns a commit's paths, folded and a directory's with a final slash, and the target of each symlink.
func readTree(ctx context.Context, s store.Store, commit store.OID) (map[string]bool, map[string]string, error) {
	entries, err := s.Files(ctx, commit)
	if err != nil {
		return nil, nil, err
	}
	r, err := s.Reader(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	files, links := map[string]bool{}, map[string]string{}
	for p, e := range entries {
		for dir := path.Dir(p); dir != "." && !files[fold(dir)+"/"]; dir = path.Dir(dir) {
			files[fold(dir)+"/"] = true
		}
		files[fold(p)] = true
		if e.Mode == store.Symlink {
			if links[p], err = r.Text(e.OID); err != nil {
				return nil, nil, err
			}
		}
	}
	return files, links, nil
}
