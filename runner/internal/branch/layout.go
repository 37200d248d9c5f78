package branch

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const submodule store.Mode = "160000"

// A layout is a tree that knows its directories. Git would replace what is in a new file's way, and say nothing.
type layout struct {
	entries tree
	below   map[string]int // how many files each directory holds, at any depth
}

func newLayout(files tree) layout {
	l := layout{entries: make(tree, len(files)), below: map[string]int{}}
	for p, e := range files {
		l.entries[p] = e
		l.count(p, 1)
	}
	return l
}

func (l layout) count(file string, n int) {
	for i, c := range []byte(file) {
		if c == '/' {
			l.below[file[:i]] += n
		}
	}
}

// set changes a file, or else says what is in its way.
func (l layout) set(file string, e store.Entry) (obstacle apply.Reason) {
	_, had := l.entries[file]
	switch {
	case had && e.Mode == store.Absent:
		delete(l.entries, file)
		l.count(file, -1)
	case had:
		l.entries[file] = e
	case l.below[file] > 0:
		return "the branch has a directory of that name"
	default:
		for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
			if _, ok := l.entries[dir]; ok {
				return "the branch has a file where it needs a directory"
			}
		}
		l.entries[file] = e
		l.count(file, 1)
	}
	return ""
}

// unseenFiles lists the changes that a commit cannot hold since the sandbox saw another
// tree than git has: those in a submodule, and new files where a sparse checkout hid one.
func (r *Round) unseenFiles(ctx context.Context) ([]apply.Conflict, error) {
	var conflicts []apply.Conflict
	var replacing []string
	for _, p := range slices.Sorted(maps.Keys(r.files)) {
		f := r.files[p]
		if r.inSubmodule(p) && !f.passing {
			conflicts = append(conflicts, apply.Conflict{Path: r.inWorkspace(p), Reason: "it is in a submodule, which has commits of its own"})
		} else if f.start.Mode == store.Absent && f.committed.Mode != store.Absent {
			replacing = append(replacing, p)
		}
	}
	if len(replacing) == 0 {
		return conflicts, nil
	}
	tagged, err := r.user.List(ctx, "ls-files", "-z", "-t")
	for _, line := range tagged {
		p, skipped := strings.CutPrefix(line, "S ")
		if _, found := slices.BinarySearch(replacing, p); skipped && found {
			const reason = "your repository has a file of that name outside the sparse checkout, which the agent could not see"
			conflicts = append(conflicts, apply.Conflict{Path: r.inWorkspace(p), Reason: reason})
		}
	}
	return conflicts, err
}

func (r *Round) inSubmodule(file string) bool {
	for p := file; p != "."; p = path.Dir(p) {
		if r.tip[p].Mode == submodule {
			return true
		}
	}
	return false
}
