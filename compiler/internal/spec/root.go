package spec

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

const rootField = diag.Field("workspace.root")

// workspaceRoot checks how workspace.root is written, and returns it in its clean form.
func (c *checker) workspaceRoot(written string) string {
	root := path.Clean(written)
	if root == "." {
		return ""
	}
	if slices.ContainsFunc(strings.Split(root, "/"), func(part string) bool { return part != ".." }) {
		c.report(c.src.AtValue(rootField, fmt.Sprintf("%q is not a directory above this file", written), `write a path such as "../.."`))
		return ""
	}
	return root
}

// withinRoot reports whether a path from the spec's directory stays within the workspace.
func (c *checker) withinRoot(p string) bool {
	below := strings.Repeat("dir/", strings.Count(c.root, ".."))
	return !path.IsAbs(p) && !strings.HasPrefix(p, "~/") && filepath.IsLocal(below+p)
}

// Root returns the real path of the directory that is copied into the sandbox.
func (s *Spec) Root() string { return filepath.Join(s.Workspace, s.Plan.Workspace.Root) }

// checkRoot takes the Plan away if its root is not within the spec's own repository.
func (s *Spec) checkRoot() diag.List {
	if s.Plan == nil || s.Plan.Workspace.Root == "" {
		return nil
	}
	top := git.Top(s.Workspace)
	levels := strings.Count(strings.TrimPrefix(s.Workspace, top), "/")
	var problem, hint string
	switch {
	case top == "":
		problem = "is only for a spec in a git repository"
		hint = "remove it, or move the spec to that directory"
	case !fsutil.Within(s.Root(), top) || strings.Count(s.Plan.Workspace.Root, "..") > levels:
		problem = "leads out of the repository"
		hint = "name a directory within it, and use mounts for what lies outside"
	default:
		return nil
	}
	d := s.Plan.Source.AtValue(rootField, fmt.Sprintf("%s %s", rootField, problem), hint)
	s.Plan = nil
	s.JSON = nil
	return diag.List{d}
}
