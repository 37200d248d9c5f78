package changes

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Where markers cannot hold both sides of a conflict, the user's side gets the path and the agent's is put beside it.
// So a conflict that no one resolves replaces nothing in the work tree.

// displace gives a path to the user's version. [merger.setAside] finds a place for the agent's.
func (m *merger) displace(file string, user store.Entry, reason string) {
	m.displaced[file] = m.files[file]
	m.files[file] = user
	m.conflict(file, reason, "")
}

// setAside moves each displaced version to a free name. So it does with each file of the agent's
// that is where the user has a directory, and with each directory that is where the user has a file.
func (m *merger) setAside() {
	inTheWay := map[string][]string{} // For each contested path, these are the files that have to move.
	for file := range m.displaced {
		inTheWay[file] = []string{file}
	}
	for _, file := range slices.Sorted(maps.Keys(m.files)) {
		parent := m.fileAbove(file)
		if parent == "" {
			continue
		}
		loser, reason := parent, "the user has a directory there and the agent has a file"
		if m.users[parent] {
			loser, reason = file, "the user has a file there and the agent has a directory"
		}
		if _, changed := m.agents[loser]; changed { // Otherwise prepare made it, and it is no one's work.
			m.displaced[loser] = m.files[loser]
			inTheWay[parent] = append(inTheWay[parent], loser)
			delete(m.conflicts, loser)
			m.conflict(parent, reason, "")
		}
		delete(m.files, loser)
	}

	taken := pathsAndParents(m.files)
	for _, contested := range slices.Sorted(maps.Keys(inTheWay)) {
		aside := risk.AsideName(contested, 1)
		for n := 2; taken[aside]; n++ {
			aside = risk.AsideName(contested, n)
		}
		taken[aside] = true
		for _, file := range inTheWay[contested] {
			m.files[aside+strings.TrimPrefix(file, contested)] = m.displaced[file]
		}
		m.conflict(contested, m.conflicts[contested].Reason, "the agent's version is now "+text.Name(aside))
	}
}

// fileAbove returns the parent of a path that is a file and not a directory, or "".
func (m *merger) fileAbove(file string) string {
	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		if _, isFile := m.files[dir]; isFile {
			return dir
		}
	}
	return ""
}

func pathsAndParents(files map[string]store.Entry) map[string]bool {
	all := make(map[string]bool, len(files))
	for file := range files {
		for p := file; p != "." && !all[p]; p = path.Dir(p) {
			all[p] = true
		}
	}
	return all
}
