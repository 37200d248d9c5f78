package supervise

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/uses"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/risk"
)

// watchedFiles lists what is marked in the tree at dir whatever its name: the spec, the
// hooks and configuration that the user's git takes from the work tree, and what
// marked symlinks lead to.
func watchedFiles(ctx context.Context, dir string, repo git.Repo, specFiles []string) (risk.Watched, error) {
	w := risk.Watched{}
	for _, file := range specFiles {
		w.Add(dir, file, risk.Sandbox)
	}
	if repo.Top != "" {
		w.Add(dir, repo.Hooks, risk.Hook)
		hooks, _ := os.ReadDir(repo.Hooks) // there need be none
		for _, hook := range hooks {
			if hook.Type()&os.ModeSymlink != 0 {
				w.Add(dir, filepath.Join(repo.Hooks, hook.Name()), risk.Hook)
			}
		}
		files, err := git.ConfigFiles(ctx, repo)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			w.Add(dir, file, risk.Control)
		}
	}
	// A link that is ignored, as .envrc often is, is not in the baseline.
	var links []string
	top, err := os.ReadDir(dir)
	for _, e := range top {
		if e.Type()&os.ModeSymlink != 0 {
			links = append(links, e.Name())
		}
	}
	w.AddLinks(dir, links)
	return w, err
}

// watchSpec notes in the run and its parts which files the spec and the user's git use with more rights than the agent has.
// A resumed run keeps what its earlier specs used, since the user may go back to one of those.
func (r *run) watchSpec(ctx context.Context) error {
	spec := r.riskSpec()
	for _, t := range r.trees {
		var links []string
		if t.baseline != nil {
			links = t.baseline.Links()
		}
		drivers, err := r.gitDrivers(ctx, t, links)
		if err != nil {
			return err
		}
		for _, use := range slices.Concat(spec.Uses(string(t.Tree), links), uses.Direnv(string(t.Tree), links), drivers) {
			known := slices.ContainsFunc(t.Uses, func(old uses.Use) bool { return reflect.DeepEqual(old, use) })
			if !known {
				t.Uses = append(t.Uses, use)
			}
		}
	}
	return nil
}

// gitDrivers returns the files of a tree that the filters and drivers of its repository run.
func (r *run) gitDrivers(ctx context.Context, t *trackedTree, links []string) (_ []uses.Use, err error) {
	repo := r.repo
	if t.IsPart() {
		repo, err = git.Discover(ctx, string(t.Tree))
	}
	if err != nil || repo.Top == "" {
		return nil, err
	}
	commands, err := repo.User().Settings(ctx, uses.DriverKeys)
	return uses.Drivers(string(t.Tree), repo.Top, commands, links), err
}

func (r *run) riskSpec() uses.Spec {
	a := r.job.Artifact
	spec := uses.Spec{
		Workspace: filepath.Join(r.workspace().Path, r.job.specDir),
		Top:       r.workspace().Path,
		Images:    a.Images,
		Features:  a.Run.Setup.Features,
		Prepare:   a.Run.Prepare,
		Places:    map[string]string{inside.Workspace: r.workspace().Path},
	}
	spec.Prepare.Inputs = r.job.patternsFromTop(spec.Prepare.Inputs)
	if filepath.IsAbs(r.job.KernelSource) {
		spec.Kernels = append(spec.Kernels, r.job.KernelSource)
	}
	if a.Kernel != nil && filepath.IsLocal(a.Kernel.Ref) { // As it is written, it has the symlinks on its way.
		spec.Kernels = append(spec.Kernels, filepath.Join(spec.Workspace, a.Kernel.Ref))
	}
	for _, service := range a.Services {
		if own := service.Run; len(own.Secrets)+len(own.Egress)+len(own.Mounts) > 0 {
			spec.Served = append(spec.Served, slices.Sorted(maps.Values(own.Service.Files))...)
		}
	}
	for _, m := range a.Run.Mounts {
		spec.Places[m.Path] = r.job.MountSources[m.Source]
	}
	for _, v := range a.Run.Volumes {
		if v.Source != "" {
			spec.Places[v.Path] = r.job.MountSources[v.Source]
		}
	}
	return spec
}
