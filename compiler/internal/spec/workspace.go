package spec

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

const (
	excludeField  = diag.Field("workspace.exclude")
	historyField  = diag.Field("workspace.history")
	branchesField = diag.Field("workspace.branches")

	maxBranches   = 100
	maxBranchName = 250
)

// workspace checks w. Branches turn history on, so that whatever bounds history bounds them too.
func (c *checker) workspace(w plan.Workspace) plan.Workspace {
	w.Root = c.root
	c.patterns(excludeField, w.Exclude)
	c.exceptions(w.Exclude)
	w.Include = c.include(w.Include)
	c.branches(w.Branches)
	if len(w.Branches) == 0 {
		w.Branches = nil
	}
	if _, written := c.src.Places[historyField]; written && !w.History && w.Branches != nil {
		c.report(c.src.AtLabel(branchesField, "branches are history, and history is false", "write  history: true  or remove branches"))
		return w
	}
	var granted []string
	if w.History {
		granted = append(granted, "history")
	}
	if w.Branches != nil {
		granted = append(granted, "branches")
		w.History = true
	}
	if w.History && len(w.Exclude) > 0 {
		names := strings.Join(granted, " and ")
		field := diag.Field("workspace").Key(granted[0])
		d := c.src.AtLabel(field, names+" would show the files that exclude keeps out", "remove "+names+" or exclude")
		d.Notes = []diag.Note{{Pos: c.src.Place(excludeField).Label, Message: "exclude is set here"}}
		c.report(d)
	}
	return w
}

func (c *checker) branches(names []string) {
	if len(names) > maxBranches {
		c.report(c.src.AtLabel(branchesField, fmt.Sprintf("there are more than %d branches", maxBranches), "name those that the agent needs"))
		return
	}
	for i, name := range names {
		var problem, hint string
		switch {
		case strings.ContainsAny(name, "*?["):
			problem = "is a pattern"
			hint = "name each branch"
		case strings.HasPrefix(name, "refs/"):
			problem = "is the name of a ref"
			hint = `name a branch as git branch does, such as "main" or "origin/main"`
		case !IsBranchName(name):
			problem = "cannot be a branch's name"
			hint = `name one such as "main"`
		case slices.Index(names, name) < i:
			problem = "is listed twice"
			hint = "remove one"
		default:
			continue
		}
		c.report(c.src.AtValue(branchesField.Index(i), fmt.Sprintf("%q %s", name, problem), hint))
	}
}

// IsBranchName reports whether name can be that of a branch, by the rules of git-check-ref-format(1).
// Such a name is neither an option nor an expression for some other revision.
func IsBranchName(name string) bool {
	if name == "@" || len(name) > maxBranchName || strings.HasPrefix(name, "-") || strings.HasSuffix(name, ".") {
		return false
	}
	if strings.ContainsAny(name, ` ~^:?*[\`) || strings.ContainsFunc(name, unicode.IsControl) {
		return false
	}
	if name == "HEAD" || strings.Contains(name, "..") || strings.Contains(name, "@{") {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "" || strings.HasPrefix(part, ".") || strings.HasSuffix(part, ".lock")
	})
}
