package spec

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/git"
)

// Submodules lists the git submodules that a path of the spec leads into.
// Review cannot see what is in them, such as a symlink that now leads elsewhere.
func (s *Spec) Submodules(ctx context.Context) ([]access.Submodule, error) {
	paths := s.relativePaths()
	if len(paths) == 0 {
		return nil, nil
	}
	commits, err := s.submoduleCommits(ctx)
	var list []access.Submodule
	for _, dir := range slices.Sorted(maps.Keys(commits)) {
		for _, f := range slices.Sorted(maps.Keys(paths)) {
			if strings.HasPrefix(filepath.Join(s.Workspace, s.TrackedPath(ctx, paths[f])), dir+"/") {
				name, _ := filepath.Rel(s.Workspace, dir) // both are absolute
				list = append(list, access.Submodule{Path: name, Commit: commits[dir], Field: f})
				break
			}
		}
	}
	return list, err
}

// relativePaths returns the host paths that the spec's grants name relative to it, by their fields.
func (s *Spec) relativePaths() map[diag.Field]string {
	paths := map[diag.Field]string{}
	for _, m := range access.AllMounts(s.Plan) {
		paths[m.Field] = m.Source
	}
	for _, secret := range s.Plan.AllSecrets() {
		paths[secret.Field] = secret.From.File
	}
	for _, image := range append(access.ServiceImages(s.Plan), &s.Plan.Image) {
		if image.Build != nil {
			paths[image.Field] = image.Build.Dockerfile
		}
	}
	for _, f := range s.Features {
		if dir, local := f.Dir(); local {
			paths[f.Field] = dir
		}
	}
	maps.DeleteFunc(paths, func(_ diag.Field, path string) bool {
		return path == "" || filepath.IsAbs(path) || strings.HasPrefix(path, "~")
	})
	return paths
}

func (s *Spec) submoduleCommits(ctx context.Context) (map[string]string, error) {
	if s.revision != nil {
		return s.revision.Submodules(ctx)
	}
	repo, err := git.Discover(ctx, s.Workspace)
	if err != nil || repo.Top == "" {
		return nil, err
	}
	return repo.Submodules(ctx)
}
