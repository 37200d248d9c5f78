package spec

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/host/exposure"
)

const (
	includeField = diag.Field("workspace.include")
	maxIncludes  = 100
)

// include checks the paths of workspace.include, and returns them in their clean form.
func (c *checker) include(names []string) (paths []string) {
	if len(names) > maxIncludes {
		c.report(c.src.AtLabel(includeField, fmt.Sprintf("there are more than %d paths", maxIncludes), "name their directory"))
		return nil
	}
	for i, name := range names {
		clean := path.Clean(name)
		var problem, hint string
		switch {
		case strings.TrimSpace(name) == "" || strings.ContainsFunc(name, unicode.IsControl):
			problem = "cannot be a file's name"
			hint = `name one such as ".env"`
		case strings.ContainsAny(name, "*?") || strings.HasPrefix(name, "!"):
			problem = "is a pattern"
			hint = "name each file, or their directory"
		case !c.withinRoot(clean):
			problem = "lies outside the workspace"
			hint = "give a path from this file, or use mounts for a file that is elsewhere"
		case clean == "." || path.Base(clean) == "..":
			problem = "holds the spec itself"
			hint = "name the files that the agent needs"
		case exposure.InGitDir(clean):
			problem = "is part of a repository's .git"
			hint = "remove it"
		case slices.Contains(paths, clean):
			problem = "is listed twice"
			hint = "remove one"
		}
		if problem != "" {
			c.report(c.src.AtValue(includeField.Index(i), fmt.Sprintf("%q %s", name, problem), hint))
		}
		paths = append(paths, clean)
	}
	return paths
}

// exceptions warns of each exception in exclude that follows no pattern, and so was meant to bring in an ignored file.
func (c *checker) exceptions(exclude []string) {
	for i, pattern := range exclude {
		name, isException := strings.CutPrefix(pattern, "!")
		if !isException {
			return
		}
		d := c.src.AtValue(excludeField.Index(i), fmt.Sprintf("%q does nothing: exclude cannot bring in a file that git ignores", pattern),
			fmt.Sprintf("write  workspace: include: [%q]", strings.TrimPrefix(name, "/")))
		d.Severity = diag.Warning
		c.report(d)
	}
}
