package compiler

import (
	"context"

	"github.com/agentspec/agentspec/compiler/diag"
)

// CheckPaths refuses each host path of a spec from a revision that the work tree leads elsewhere than the revision does.
func (s *Spec) CheckPaths(ctx context.Context) diag.List { return s.file.Redirected(ctx, s.dirs.Home) }

// CheckIgnored refuses a spec from a revision if the work tree has stopped ignoring a file that the revision ignores.
func (s *Spec) CheckIgnored(ctx context.Context) error { return s.file.CheckIgnored(ctx) }

// Unreviewed lists the files and directories of the workspace that are not as in the spec's revision, if it has one.
func (s *Spec) Unreviewed(ctx context.Context) ([]string, error) { return s.file.Unreviewed(ctx) }

// Converted reports whether git checks out the spec, its lock or a file that they pin with other bytes than it stores.
func (s *Spec) Converted(ctx context.Context) (bool, error) { return s.file.Converted(ctx) }

// TrackedPath returns a host path of the spec as every clone sees it, with the repository's own symlinks resolved.
func (s *Spec) TrackedPath(ctx context.Context, path string) string {
	return s.file.TrackedPath(ctx, path)
}

// A Submodule is a repository within the spec's own, and the field of the spec that leads into it.
type Submodule struct {
	Path, Commit string
	Field        diag.Field
}

// Submodules lists those that a path of the spec leads into.
func (s *Spec) Submodules(ctx context.Context) (list []Submodule, err error) {
	found, err := s.file.Submodules(ctx)
	for _, submodule := range found {
		list = append(list, Submodule(submodule))
	}
	return list, err
}
