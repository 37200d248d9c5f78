// Package uses finds the files of a work tree that something runs with more rights than the agent has.
// apply marks an agent's change to one, and review reports a pull request's. Begin with [Spec.Uses].
package uses

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// A Use is a set of files of a work tree that something runs with more rights than the agent has.
// The files need not exist. It is stored with a run, so that applying needs no spec.
type Use struct {
	Reason string          `json:"reason"`
	Files  []treepath.Path `json:"files,omitempty"`
	Globs  []treepath.Path `json:"globs,omitempty"` // as for path.Match, and the element ** is any number of elements

	// What the rules of a .dockerignore leave out of the directory Context is not used.
	Context treepath.Path `json:"context,omitempty"`
	Ignore  []string      `json:"ignore,omitempty"`
}

// all is the element of a glob that matches any number of elements.
const all = "**"

// A matcher is a Use in the form for asking about many paths.
type matcher struct {
	Use
	files   map[string]bool // folded
	parents map[string]bool // of those files
	globs   [][]string
	ignored *patternmatcher.PatternMatcher // nil if nothing is
}

// Matchers answer for several uses.
type Matchers []matcher

// MatchersOf prepares some uses for questions about many paths.
func MatchersOf(uses []Use) Matchers {
	list := make(Matchers, len(uses))
	for i, use := range uses {
		list[i] = use.matcher()
	}
	return list
}

func (u Use) matcher() matcher {
	m := matcher{Use: u, files: map[string]bool{}, parents: map[string]bool{}}
	for _, file := range u.Files {
		name := fsutil.Fold(string(file))
		m.files[name] = true
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			m.parents[dir] = true
		}
	}
	for _, glob := range u.Globs {
		m.globs = append(m.globs, strings.Split(fsutil.Fold(string(glob)), "/"))
	}
	if len(u.Ignore) > 0 {
		m.ignored, _ = patternmatcher.New(u.Ignore) // Rules that cannot be read leave nothing out.
	}
	return m
}

// Reason returns why a path is used, or "".
func (list Matchers) Reason(file string, symlink bool) string {
	for _, m := range list {
		if m.uses(file, symlink) {
			return m.Reason
		}
	}
	return ""
}

// uses reports whether the path is one of the files, or is a symlink in the place of a directory that leads to one.
func (m matcher) uses(file string, symlink bool) bool {
	name := fsutil.Fold(file)
	used := m.files[name] || symlink && m.parents[name] || m.matchesGlob(name, symlink)
	return used && (symlink || !m.ignores(file))
}

func (m matcher) matchesGlob(folded string, symlink bool) bool {
	elements := strings.Split(folded, "/")
	return slices.ContainsFunc(m.globs, func(glob []string) bool {
		onTheWay := symlink && len(elements) < len(glob) && !slices.Contains(glob[:len(elements)], all)
		return matchGlob(glob, elements) || onTheWay && matchGlob(glob[:len(elements)], elements)
	})
}

func (m matcher) ignores(file string) bool {
	if m.ignored == nil {
		return false
	}
	rel, within := strings.CutPrefix(file, string(m.Context)+"/")
	if !within && m.Context != "." {
		return false
	}
	ignored, err := m.ignored.MatchesOrParentMatches(rel)
	return ignored && err == nil
}

// matchGlob goes back only to the last ** that it has passed, so that no glob takes long.
func matchGlob(glob, elements []string) bool {
	var g, e int
	lastAll := -1
	lastTaken := 0
	for e < len(elements) {
		switch {
		case g < len(glob) && glob[g] == all:
			lastAll = g
			lastTaken = e
			g++
		case g < len(glob) && matchElement(glob[g], elements[e]):
			g++
			e++
		case lastAll < 0:
			return false
		default:
			lastTaken++
			g = lastAll + 1
			e = lastTaken
		}
	}
	return !slices.ContainsFunc(glob[g:], func(element string) bool { return element != all })
}

func matchElement(pattern, name string) bool {
	ok, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), name)
	return ok
}

func isGlob(s string) bool { return strings.ContainsAny(s, "*?[") }

// A collector gathers a Use of one work tree from paths of the host.
type collector struct {
	tree  string
	files map[treepath.Path]bool
	globs map[treepath.Path]bool
}

func newCollector(tree string) *collector {
	return &collector{tree: tree, files: map[treepath.Path]bool{}, globs: map[treepath.Path]bool{}}
}

// relative spells a path of the host from the top of the tree, and reports whether a change could be there.
func (c *collector) relative(file string) (string, bool) {
	if file == c.tree {
		return ".", true
	}
	rel, within := strings.CutPrefix(file, c.tree+"/")
	return rel, within && treepath.Check(rel) == nil
}

// addFile adds a path and the symlinks on the way to it. It returns where they end.
func (c *collector) addFile(file string) string {
	via := Follow(file, HostLink).Via
	for _, p := range via {
		if rel, within := c.relative(p); within && rel != "." {
			c.files[treepath.Path(rel)] = true
		}
	}
	return via[len(via)-1]
}

// addDir adds all that a directory holds. It may also be a file.
func (c *collector) addDir(dir string) { c.addGlob(dir, all) }

// addGlob adds what a glob matches from a directory.
func (c *collector) addGlob(dir, glob string) {
	elements := strings.Split(path.Clean(glob), "/")
	for len(elements) > 0 && !isGlob(elements[0]) {
		dir += "/" + elements[0]
		elements = elements[1:]
	}
	end := c.addFile(dir)
	if rel, within := c.relative(end); within && len(elements) > 0 {
		c.globs[treepath.Path(path.Join(fsutil.QuoteGlob(rel), path.Join(elements...)))] = true
	}
}

// use returns what has been gathered, with where those of the tree's symlinks lead that a glob matches.
func (c *collector) use(reason string, links []string) Use {
	followed := map[string]bool{}
	for {
		u := Use{Reason: reason, Files: slices.Sorted(maps.Keys(c.files)), Globs: slices.Sorted(maps.Keys(c.globs))}
		m := Use{Globs: u.Globs}.matcher()
		before := len(followed)
		for _, link := range links {
			if !followed[link] && m.matchesGlob(fsutil.Fold(link), false) {
				followed[link] = true
				c.addDir(path.Join(c.tree, link))
			}
		}
		if len(followed) == before {
			return u
		}
	}
}

// usesFor is [collector.use] as a list, which is empty if nothing has been gathered.
func (c *collector) usesFor(reason string, links []string) []Use {
	if len(c.files)+len(c.globs) == 0 {
		return nil
	}
	return []Use{c.use(reason, links)}
}
