package uses

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// A Trail is where a path leads.
type Trail struct {
	Via    []string // the symlinks on the way, and the end
	steps  []string // every path that it passes
	unsure bool     // it loops, or depends on where the work tree is
}

// HostLink returns the target of a symlink of the host, or "".
func HostLink(p string) string {
	target, _ := os.Readlink(p)
	return target
}

// Follow resolves an absolute path as the kernel would. readLink returns "" for what is no symlink.
func Follow(file string, readLink func(string) string) Trail {
	const maxHops = 40 // Linux's limit
	var t Trail
	at := "/"
	rest := strings.Split(file, "/")
	for len(rest) > 0 && len(t.Via) <= maxHops {
		at = path.Join(at, rest[0])
		rest = rest[1:]
		if len(t.Via) > 0 {
			t.steps = append(t.steps, at)
		}
		target := readLink(at)
		if target == "" {
			continue
		}
		t.Via = append(t.Via, at)
		rest = append(strings.Split(target, "/"), rest...)
		at = path.Dir(at)
		if path.IsAbs(target) {
			at = "/"
			t.unsure = true
		}
		// In "a/..", a later change could make a into a symlink.
		if strings.Count("/"+target, "/..") != strings.Count("/"+path.Clean(target), "/..") {
			t.unsure = true
		}
	}
	t.Via = append(t.Via, at)
	t.unsure = t.unsure || len(rest) > 0
	return t
}

// Leaves reports whether the trail may go outside the workspace, or into a .git.
func (t Trail) Leaves(workspace string) bool {
	outside := func(p string) bool { return !fsutil.Within(p, workspace) || treepath.IsGitDir(path.Base(p)) }
	return t.unsure || slices.ContainsFunc(t.steps, outside)
}
