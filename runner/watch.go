package runner

import (
	"context"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/git"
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
