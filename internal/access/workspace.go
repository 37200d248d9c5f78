package access

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
)

func (c *comparison) history() {
	const history = diag.Field("workspace.history")
	if c.now.History && !c.before.History {
		c.add(Widened, "history", history, plain("every commit of the current branch can now be read"))
	} else if c.before.History && !c.now.History {
		c.addGone(Narrowed, "history", history, plain("the branch's commits can no longer be read"))
	}
}

const branchesField = diag.Field("workspace.branches")

func (c *comparison) branches() {
	for i, name := range c.now.Branches {
		if !slices.Contains(c.before.Branches, name) {
			c.add(Widened, "branch", branchesField.Index(i), Say("every commit of the branch %s can now be read", name))
		}
	}
	for i, name := range c.before.Branches {
		if !slices.Contains(c.now.Branches, name) {
			c.addGone(Narrowed, "branch", branchesField.Index(i), Say("the branch %s can no longer be read", name))
		}
	}
}

func (c *comparison) exclude() {
	const exclude = diag.Field("workspace.exclude")
	before := c.before.Exclude
	now := c.now.Exclude
	if slices.Equal(before, now) {
		return
	}
	was := newPatterns(before)
	is := newPatterns(now)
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
	last       map[string]int  // the last index of each pattern
	exceptions []int           // the indices of those that start with "!"
	dirs       map[string]bool // the directories that a pattern names literally, with all that is in them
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
