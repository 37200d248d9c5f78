package access

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/inside"
)

var modeWords = map[plan.Mode]string{plan.ReadOnly: "read-only", plan.ReadWrite: "writable", plan.Copy: "a copy whose changes come back as a diff"}

func (c *comparison) mounts() {
	before, now := c.before.Mounts, c.now.Mounts
	for _, m := range now {
		i := slices.IndexFunc(before, func(o plan.Mount) bool { return o.Path == m.Path })
		whole := Say("%s now shows the host's %s, "+modeWords[m.Mode], m.Path, m.Source)
		switch covered := shown(m, now, before); {
		case i >= 0 && before[i].Source == m.Source && before[i].Mode == m.Mode:
			if !covered {
				c.add(Widened, "mount", m.Field, Say("%s now shows a part of %s that another mount hid", m.Path, m.Source))
			}
		case i >= 0 && before[i].Source == m.Source && before[i].Mode == plan.Copy:
			c.add(Widened, "mount", m.Field, Say("%s is no longer a copy: it is "+modeWords[m.Mode]+", ignored files included", m.Path))
		case i >= 0 && before[i].Source == m.Source:
			c.add(direction(covered, shown(before[i], before, now)), "mount", m.Field, Say("%s is now "+modeWords[m.Mode], m.Path))
		case i >= 0:
			c.add(direction(covered, shown(before[i], before, now)), "mount", m.Field, whole.then(Say(", in place of %s", before[i].Source)))
		default:
			c.add(direction(covered, true), "mount", m.Field, whole)
		}
	}
	for _, m := range before {
		switch {
		case slices.ContainsFunc(now, func(o plan.Mount) bool { return o.Path == m.Path }):
		case fsutil.Within(m.Path, inside.Workspace):
			c.addGone(Widened, "mount", m.Field, Say("%s is no longer mounted, which shows what the workspace has there", m.Path))
		default:
			c.addGone(direction(true, shown(m, before, now)), "mount", m.Field, Say("%s no longer shows the host's %s", m.Path, m.Source))
		}
	}
}

func direction(nothingGained, nothingLost bool) Change {
	switch {
	case !nothingGained:
		return Widened
	case nothingLost:
		return Changed
	}
	return Narrowed
}

// shown reports whether one of others gives all the access that m gives among its own siblings.
func shown(m plan.Mount, siblings, others []plan.Mount) bool {
	own := hidden(m, siblings)
	return slices.ContainsFunc(others, func(o plan.Mount) bool {
		// A copy leaves out ignored files and the .git, so it shows less than a read-only mount.
		if !below(m.Source, o.Source) || m.Writable() && !o.Writable() || o.Mode == plan.Copy && (m.Mode != plan.Copy || m.Source != o.Source) {
			return false
		}
		return !slices.ContainsFunc(hidden(o, others), func(part string) bool {
			return (below(part, m.Source) || below(m.Source, part)) && !slices.ContainsFunc(own, func(h string) bool { return below(part, h) })
		})
	})
}

// hidden returns the parts of m's source over which another mount lies.
func hidden(m plan.Mount, siblings []plan.Mount) (parts []string) {
	for _, o := range siblings {
		if rest, ok := strings.CutPrefix(o.Path, m.Path+"/"); ok {
			parts = append(parts, m.Source+"/"+rest)
		}
	}
	return parts
}

// below is [fsutil.Within] for paths that may start with "..".
func below(path, dir string) bool {
	return fsutil.Within(path, dir) && !slices.Contains(strings.Split(path[len(dir):], "/"), "..")
}

func (c *comparison) workspace() {
	const history, exclude = diag.Field("workspace.history"), diag.Field("workspace.exclude")
	if c.now.History && !c.before.History {
		c.add(Widened, "history", history, plain("every commit of the current branch can now be read"))
	} else if c.before.History && !c.now.History {
		c.addGone(Narrowed, "history", history, plain("the branch's commits can no longer be read"))
	}
	before, now := c.before.Exclude, c.now.Exclude
	if slices.Equal(before, now) {
		return
	}
	was, is := newPatterns(before), newPatterns(now)
	for i, pattern := range before {
		_, stays := is.last[pattern]
		switch {
		case is.exclude(was, i):
		case stays:
			c.add(Widened, "exclude", exclude, Say("%s has a new exception, so some of it may now be read", pattern))
		default:
			c.addGone(Widened, "exclude", exclude.Index(i), Say("%s is no longer kept out", pattern))
		}
	}
	for i, pattern := range now {
		if !was.exclude(is, i) {
			c.add(Narrowed, "exclude", exclude.Index(i), Say("%s is now kept out", pattern))
		}
	}
}

// patterns are a list in gitignore syntax, where the last match decides.
type patterns struct {
	list       []string
	last       map[string]int  // the index of each
	exceptions []int           // the indices of those that start with "!"
	dirs       map[string]bool // that one names outright, with all that is in them
}

func newPatterns(list []string) patterns {
	p := patterns{list: list, last: map[string]int{}, dirs: map[string]bool{}}
	for i, pattern := range list {
		p.last[pattern] = i
		if dir := strings.Trim(strings.TrimSuffix(pattern, "/**"), "/"); strings.HasPrefix(pattern, "!") {
			p.exceptions = append(p.exceptions, i)
		} else if !strings.ContainsAny(dir, `*?[\ `) && !strings.Contains(pattern, "//") {
			p.dirs[dir] = true
		}
	}
	return p
}

// exclude reports whether p evidently keeps out all that the ith of other does.
func (p patterns) exclude(other patterns, i int) bool {
	pattern := other.list[i]
	if strings.HasPrefix(pattern, "!") {
		return true
	}
	if at, ok := p.last[pattern]; ok {
		// Each exception that follows it here must follow it there too.
		return !slices.ContainsFunc(p.exceptions, func(e int) bool { return e > at && other.last[p.list[e]] <= i })
	}
	inner := strings.TrimRight(strings.TrimPrefix(pattern, "/"), "/ ")
	for end, c := range inner {
		if c == '/' && p.dirs[inner[:end]] {
			return len(p.exceptions) == 0
		}
	}
	return false
}
