package risk

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A trail is where a path leads.
type trail struct {
	via    []string // the symlinks on the way, and the end
	steps  []string // every path that it passes
	unsure bool     // it loops, or depends on where the work tree is
}

// hostLink returns the target of a symlink of the host, or "".
func hostLink(p string) string {
	target, _ := os.Readlink(p)
	return target
}

// follow resolves an absolute path as the kernel would. readLink returns "" for what is no symlink.
func follow(file string, readLink func(string) string) trail {
	const maxHops = 40 // Linux's limit
	var t trail
	at := "/"
	rest := strings.Split(file, "/")
	for len(rest) > 0 && len(t.via) <= maxHops {
		at = path.Join(at, rest[0])
		rest = rest[1:]
		if len(t.via) > 0 {
			t.steps = append(t.steps, at)
		}
		target := readLink(at)
		if target == "" {
			continue
		}
		t.via = append(t.via, at)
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
	t.via = append(t.via, at)
	t.unsure = t.unsure || len(rest) > 0
	return t
}

// leaves reports whether the trail may go outside the workspace, or into a .git.
func (t trail) leaves(workspace string) bool {
	outside := func(p string) bool { return !fsutil.Within(p, workspace) || store.IsGitDir(path.Base(p)) }
	return t.unsure || slices.ContainsFunc(t.steps, outside)
}
