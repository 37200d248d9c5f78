package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/deliver"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// Bundle fills dir with a bundle that the target's stock runtime runs by itself, and returns the command that does so.
func (s Supervisor) Bundle(ctx context.Context, job Job, dir string) (command []string, err error) {
	defer debug.Stage(ctx, "bundle")()
	repo, err := s.admitBundle(ctx, job, dir)
	if err != nil {
		return nil, err
	}
	facts, err := s.hostFacts(ctx, job, repo)
	if err != nil {
		return nil, err
	}
	img, err := s.imageBuilder(job, facts.Platform).Finish(ctx)
	if err != nil {
		return nil, err
	}
	defer img.Close()

	a := *img.Artifact
	a.Run.ProxyEnv = nil // There is no runner to be its proxy.
	standalone := commandProcess(job, a.Run, facts.Platform, "")
	standalone.Limit = a.Run.Limits.Time.Duration()
	encoded, err := json.Marshal(standalone)
	if err != nil {
		return nil, err
	}
	facts.ID = state.NewID()
	facts.Standalone = []string{"run", string(encoded)}
	launch, err := a.Bind(facts)
	if err != nil {
		return nil, err
	}
	launch.CopyRoot = img.Dir != ""
	at := &deliver.Site{
		Dir: fsutil.RealPath(dir), ImageDir: img.Dir, Artifact: &a, Host: facts, Launch: launch,
		Dirs: s.Workspace.Dirs, Notify: s.Workspace.Tell,
	}
	at.WarnOfGaps()
	if err := os.MkdirAll(at.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.fillBundle(ctx, at); err != nil {
		_ = fsutil.RemoveAll(at.Dir) // The error that led here says more.
		return nil, err
	}
	return launch.Start, nil
}

// admitBundle is [Supervisor.Admit] for a bundle, whose runtime need not be installed.
func (s Supervisor) admitBundle(ctx context.Context, job Job, dir string) (git.Repo, error) {
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return git.Repo{}, advice.Errorf("name a new or empty directory", "%s is not empty", dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return git.Repo{}, err
	}
	if err := checkWorkspace(s.Workspace); err != nil {
		return git.Repo{}, err
	}
	repo, err := git.Discover(ctx, s.Workspace.Path)
	if err != nil {
		return repo, err
	}
	if t := job.Artifact.Target; !t.Bundles {
		hint := "use " + targetsThat(func(t artifact.Target) bool { return t.Bundles })
		return repo, advice.Errorf(hint, "target %s has no bundle that runs by itself", t.Name)
	}
	return repo, checkExposure(ctx, s.Workspace, repo, job)
}

func (s Supervisor) fillBundle(ctx context.Context, at *deliver.Site) error {
	// With this, a bundle inside the workspace is not copied into itself or into later runs.
	if err := os.WriteFile(filepath.Join(at.Dir, ".gitignore"), []byte("*\n"), 0o644); err != nil {
		return err
	}
	for _, v := range at.Artifact.Run.Volumes {
		if err := s.fillBundledVolume(ctx, at, v); err != nil {
			return err
		}
	}
	if err := at.WriteEntries(); err != nil {
		return err
	}
	if _, err := at.MountPoints(); err != nil {
		return err
	}
	return fsutil.CopyFile(filepath.Join(at.Dir, artifact.GuestFile), at.Host.Guest, 0o755)
}

func (s Supervisor) fillBundledVolume(ctx context.Context, at *deliver.Site, v artifact.Volume) (err error) {
	var src workspace.Source
	switch v.Kind {
	case artifact.WorkspaceVolume:
		src = workspace.Source{Dir: s.Workspace.Path, Spec: at.Artifact.Run.Workspace}
	case artifact.CopyVolume:
		src = workspace.Source{Dir: at.Host.MountSources[v.Source]}
	default:
		return at.VolumeDir(v).Fill(at.InImage(v.Path), func(bool) bool { return false })
	}
	src.Repo, err = git.Discover(ctx, src.Dir)
	if err != nil {
		return err
	}
	scratch := filepath.Join(at.Dir, state.StoreDir)
	if _, err := copyTree(ctx, s.Workspace, src, at.VolumeDir(v), store.Store(scratch)); err != nil {
		return err
	}
	return fsutil.RemoveAll(scratch)
}
