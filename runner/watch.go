package runner

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/risk"
)

// watched lists what is marked in this workspace whatever its name: the spec, the
// hooks and configuration that the user's git takes from the work tree, and what
// marked symlinks lead to.
func (r *Runner) watched(ctx context.Context, job Job, repo git.Repo) (risk.Watched, error) {
	w := risk.Watched{}
	w.Add(r.workspace, job.Spec, risk.Sandbox)
	w.Add(r.workspace, job.Lock, risk.Sandbox)
	if repo.Top != "" {
		w.Add(r.workspace, repo.Hooks, risk.Hook)
		hooks, _ := os.ReadDir(repo.Hooks) // there need be none
		for _, hook := range hooks {
			if hook.Type()&os.ModeSymlink != 0 {
				w.Add(r.workspace, filepath.Join(repo.Hooks, hook.Name()), risk.Hook)
			}
		}
		files, err := git.ConfigFiles(ctx, repo)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			w.Add(r.workspace, file, risk.Control)
		}
	}
	// A link that is ignored, as .envrc often is, is not in the baseline.
	var links []string
	top, err := os.ReadDir(r.workspace)
	for _, e := range top {
		if e.Type()&os.ModeSymlink != 0 {
			links = append(links, e.Name())
		}
	}
	w.AddLinks(r.workspace, links)
	return w, err
}

// watchSpec notes in the run and its parts which files the spec uses with more rights than the agent has.
// A resumed run keeps what its earlier specs used, since the user may go back to one of those.
func (s *supervisor) watchSpec() {
	spec := s.riskSpec()
	for _, run := range s.family() {
		var links []string
		if run.baseline != nil {
			links = run.baseline.Links()
		}
		for _, use := range spec.Uses(run.tree(), links) {
			known := slices.ContainsFunc(run.record.Uses, func(old risk.Use) bool { return reflect.DeepEqual(old, use) })
			if !known {
				run.record.Uses = append(run.record.Uses, use)
			}
		}
	}
}

func (s *supervisor) riskSpec() risk.Spec {
	a := s.job.artifact
	spec := risk.Spec{
		Workspace: s.runner.workspace,
		Images:    a.Images,
		Features:  a.Run.Setup.Features,
		Prepare:   a.Run.Prepare,
		Places:    map[string]string{inside.Workspace: s.runner.workspace},
	}
	if filepath.IsAbs(s.job.KernelSource) {
		spec.Kernels = append(spec.Kernels, s.job.KernelSource)
	}
	if a.Kernel != nil && filepath.IsLocal(a.Kernel.Ref) { // As it is written, it has the symlinks on its way.
		spec.Kernels = append(spec.Kernels, filepath.Join(spec.Workspace, a.Kernel.Ref))
	}
	for _, m := range a.Run.Mounts {
		spec.Places[m.Path] = s.job.MountSources[m.Source]
	}
	for _, v := range a.Run.Volumes {
		if v.Source != "" {
			spec.Places[v.Path] = s.job.MountSources[v.Source]
		}
	}
	return spec
}

func (run *Run) markRules() risk.Rules {
	return risk.Rules{Tree: run.tree(), Watched: run.record.Watched, Uses: run.record.Uses}
}
