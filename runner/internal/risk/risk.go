package risk

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Watched holds the paths of one workspace that are marked although their names do not say so, and why.
type Watched map[store.Path]string

// AddLinks watches what the baseline's marked symlinks lead to: if .envrc is a
// link to scripts/env.sh, changing that script is changing .envrc.
func (w Watched) AddLinks(links map[string]string) {
	for _, link := range slices.Sorted(maps.Keys(links)) {
		if reason := w.reason(link, true); reason != "" {
			for _, p := range follow(link, links).via {
				if w[store.Path(p)] == "" {
					w[store.Path(p)] = reason
				}
			}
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
func (w Watched) Marks(ctx context.Context, s store.Store, result store.OID, changes []store.Change) (map[string]string, error) {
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
	for _, c := range changes {
		switch {
		case c.New.Mode == store.Symlink && follow(c.Path, links).leaves:
			marks[c.Path] = outward
		case c.New.Mode != store.Absent && isRepositoryFile(c.Path) && files[path.Join(path.Dir(fold(c.Path)), "head")]:
			// Git takes any directory with these for a repository, and a shell prompt then obeys its config.
			marks[c.Path] = control
		}
	}
	return marks, nil
}

func isRepositoryFile(p string) bool {
	return slices.Contains([]string{"head", "config", "config.worktree", "commondir"}, fold(path.Base(p)))
}

// readTree returns a commit's paths, folded, and the target of each symlink.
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
		if files[fold(p)] = true; e.Mode == store.Symlink {
			if links[p], err = r.Text(e.OID); err != nil {
				return nil, nil, err
			}
		}
	}
	return files, links, nil
}

// A trail is where a symlink leads.
type trail struct {
	via    []string // the other links on the way, and the end
	leaves bool     // the workspace, or may do so, or enters .git
}

// follow resolves a link as the kernel would, through the other links of its tree.
func follow(link string, links map[string]string) trail {
	const maxHops = 40 // Linux's limit
	var t trail
	at, rest := path.Dir(link), []string{path.Base(link)}
	for hops := 0; len(rest) > 0; {
		at, rest = path.Join(at, rest[0]), rest[1:]
		if fsutil.Within(at, "..") || store.IsGitDir(path.Base(at)) {
			t.leaves = true
			return t
		}
		target, isLink := links[at]
		if !isLink {
			continue
		}
		if hops++; hops > maxHops || path.IsAbs(target) {
			t.leaves = true
			return t
		}
		// In "a/..", a could be a symlink on the host that the sandbox never saw.
		t.leaves = t.leaves || strings.Count("/"+target, "/..") != strings.Count("/"+path.Clean(target), "/..")
		t.via = append(t.via, at)
		at, rest = path.Dir(at), append(strings.Split(target, "/"), rest...)
	}
	t.via = append(t.via, at)
	return t
}
