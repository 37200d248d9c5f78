package risk

import (
	"context"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Watched holds the paths of one workspace that are marked although their names do not say so, and why.
type Watched map[store.Path]string

// Add watches a path of the host, each symlink on the way to it and where they
// end, as far as these lie in the workspace. None of them need exist.
func (w Watched) Add(workspace, file, reason string) {
	for _, p := range follow(file, func(p string) string { target, _ := os.Readlink(p); return target }).via {
		if rel, ok := strings.CutPrefix(p, workspace+"/"); ok && store.CheckPath(rel) == nil && w[store.Path(rel)] == "" {
			w[store.Path(rel)] = reason
		}
	}
}

// AddLinks watches what the marked ones among the workspace's symlinks lead to:
// if .envrc is a link to scripts/env.sh, changing that script is changing .envrc.
func (w Watched) AddLinks(workspace string, links []string) {
	for _, link := range slices.Sorted(slices.Values(links)) {
		if reason := w.reason(link, true); reason != "" {
			w.Add(workspace, path.Join(workspace, link), reason)
		}
	}
}

func (w Watched) reason(file string, symlink bool) string {
	if reason := byName(file, symlink); reason != "" {
		return reason
	}
	for _, p := range slices.Sorted(maps.Keys(w)) {
		if watched, file := fold(string(p)), fold(file); fsutil.Within(file, watched) || symlink && fsutil.Within(watched, file) {
			return w[p]
		}
	}
	return ""
}

// Marks returns the reason for each marked change. The changes lead to the commit result.
func (w Watched) Marks(ctx context.Context, workspace string, s store.Store, result store.OID, changes []store.Change) (map[string]string, error) {
	marks := map[string]string{}
	needTree := false
	for _, c := range changes {
		if reason := w.reason(c.Path, c.New.Mode == store.Symlink); reason != "" {
			marks[c.Path] = reason
		}
		needTree = needTree || c.New.Mode == store.Symlink || isRepositoryFile(c.Path)
	}
	if !needTree {
		return marks, nil
	}
	files, links, err := readTree(ctx, s, result)
	if err != nil {
		return nil, err
	}
	// The work tree after an apply: the result, and the host's links that the sandbox never saw.
	readLink := func(p string) string {
		rel, _ := strings.CutPrefix(p, workspace+"/")
		if files[fold(rel)] || files[fold(rel)+"/"] {
			return links[rel]
		}
		target, _ := os.Readlink(p)
		return target
	}
	for _, c := range changes {
		switch {
		case c.New.Mode == store.Symlink && follow(path.Join(workspace, c.Path), readLink).leaves(workspace):
			marks[c.Path] = outward
		case c.New.Mode != store.Absent && isRepositoryFile(c.Path) && files[path.Join(path.Dir(fold(c.Path)), "head")]:
			// Git takes any directory with these for a repository, and a shell prompt then obeys its config.
			marks[c.Path] = Control
		}
	}
	return marks, nil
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
		if files[fold(p)] = true; e.Mode == store.Symlink {
			if links[p], err = r.Text(e.OID); err != nil {
				return nil, nil, err
			}
		}
	}
	return files, links, nil
}

// A trail is where a path leads.
type trail struct {
	via    []string // the symlinks on the way, and the end
	steps  []string // every path that it passes
	unsure bool     // it loops, or depends on where the work tree is
}

// follow resolves an absolute path as the kernel would. readLink returns "" for what is no symlink.
func follow(file string, readLink func(string) string) trail {
	const maxHops = 40 // Linux's limit
	var t trail
	at, rest := "/", strings.Split(file, "/")
	for len(rest) > 0 && len(t.via) <= maxHops {
		if at, rest = path.Join(at, rest[0]), rest[1:]; len(t.via) > 0 {
			t.steps = append(t.steps, at)
		}
		if target := readLink(at); target != "" {
			t.via = append(t.via, at)
			if at, rest = path.Dir(at), append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
				at = "/"
			}
			// In "a/..", a later change could make a into a symlink.
			t.unsure = t.unsure || path.IsAbs(target) || strings.Count("/"+target, "/..") != strings.Count("/"+path.Clean(target), "/..")
		}
	}
	t.via, t.unsure = append(t.via, at), t.unsure || len(rest) > 0
	return t
}

// leaves reports whether the trail may go outside the workspace, or into a .git.
func (t trail) leaves(workspace string) bool {
	return t.unsure || slices.ContainsFunc(t.steps, func(p string) bool { return !fsutil.Within(p, workspace) || store.IsGitDir(path.Base(p)) })
}
