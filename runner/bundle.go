package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// Bundle fills dir, which must be new or empty, with a bundle that the target's
// stock runtime runs by itself, for this user on this host. It returns the
// command that does so from within dir. Such a bundle has no egress and no secrets.
func (r *Runner) Bundle(ctx context.Context, job Job, dir string) (command []string, err error) {
	if r, err = r.accept(&job); err != nil {
		return nil, err
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return nil, advice.Errorf("name a new or empty directory", "%s is not empty", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := r.checkWorkspace(); err != nil {
		return nil, err
	}
	repo, err := git.Discover(ctx, r.workspace)
	if err != nil {
		return nil, err
	}
	if t := job.artifact.Target; !t.Bundles {
		return nil, advice.Errorf("use "+targetsThat(func(t artifact.Target) bool { return t.Bundles }), "target %s has no bundle that runs by itself", t.Name)
	}
	h, err := r.host(ctx, job, repo)
	if err != nil {
		return nil, err
	}
	s := &supervisor{}
	defer s.close()
	imageDir, err := r.finishedImage(ctx, &job, h, s.onClose)
	if err != nil {
		return nil, err
	}
	job.artifact = new(*job.artifact)
	job.artifact.Run.ProxyEnv = nil
	standalone := process(job, h.Platform, "")
	standalone.Limit = job.artifact.Run.Limits.Time.Duration()
	p, err := json.Marshal(standalone)
	if err != nil {
		return nil, err
	}
	h.ID, h.Standalone = newID(), []string{"run", string(p)}
	launch, err := job.artifact.Bind(h)
	if err != nil {
		return nil, err
	}
	r.mention(job, launch)
	launch.CopyRoot = imageDir != ""

	dir = fsutil.RealPath(dir)
	// With this, a bundle inside the workspace is not copied into itself or into later runs.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o644); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = fsutil.RemoveAll(dir) // the error that led here says more
		}
	}()
	at := site{dir, imageDir, h, launch}
	for _, v := range job.artifact.Run.Volumes {
		if err := r.fillBundled(ctx, at, v, job.artifact.Run.Workspace); err != nil {
			return nil, err
		}
	}
	if err := at.lay(); err != nil {
		return nil, err
	}
	if _, err := at.mountPoints(job.artifact); err != nil {
		return nil, err
	}
	return launch.Start, fsutil.CopyFile(filepath.Join(dir, artifact.GuestFile), h.Guest, 0o755)
}

func (r *Runner) fillBundled(ctx context.Context, at site, v artifact.Volume, spec plan.Workspace) (err error) {
	src := workspace.Source{Dir: r.workspace, Spec: spec}
	if v.Kind == artifact.CopyVolume {
		src = workspace.Source{Dir: at.host.MountSources[v.Source]}
	} else if v.Kind != artifact.WorkspaceVolume {
		return at.dirOf(v).Fill(at.inImage(v.Path), func(bool) bool { return false })
	}
	if src.Repo, err = git.Discover(ctx, src.Dir); err != nil {
		return err
	}
	scratch := filepath.Join(at.dir, storeDir)
	if _, err := r.provide(ctx, src, at.dirOf(v), store.Store(scratch)); err != nil {
		return err
	}
	return fsutil.RemoveAll(scratch)
}
