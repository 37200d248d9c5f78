package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/imagebuild/dockerbuild"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// BuildImage builds the Dockerfile of a job, unless the cache has an image from the
// same inputs, and returns the pin with which to lower the Plan again. The build
// is not confined by the sandbox, so the caller must have the user's approval.
// It is refused if it could use one of the unapproved paths of the workspace.
func (r *Runner) BuildImage(ctx context.Context, job Job, unapproved []string) (*plan.Pin, error) {
	r, err := r.accept(&job)
	if err != nil {
		return nil, err
	}
	run := job.artifact.Run
	if run.Image.Build == nil {
		return nil, errors.New("the job's image has no Dockerfile")
	}
	b := *run.Image.Build
	if err := r.checkWorkspace(); err != nil {
		return nil, err
	}
	h, err := r.host(ctx, job, git.Repo{})
	if err != nil {
		return nil, err
	}
	file, err := dockerfile.Read(r.workspace, b)
	if err != nil {
		return nil, err
	}
	const asApproved = "review the change, and run with the spec of the work tree"
	if file.Digest() != b.Digest {
		return nil, advice.Errorf(asApproved, "%s is not the one that goes with the spec", b.Dockerfile)
	}
	visible := sync.OnceValues(func() (dockerbuild.Files, error) { return r.visibleFiles(ctx, run.Workspace) })
	used, err := r.buildContext(b, file, visible)
	if err != nil {
		return nil, err
	}
	for _, changed := range unapproved {
		changed = filepath.Join(r.workspace, changed)
		if slices.ContainsFunc(used.Names, func(name string) bool { return fsutil.Within(used.Dir+"/"+name, changed) }) {
			return nil, advice.Errorf(asApproved, "the build, which runs outside the sandbox, would use %s, which is not as in the spec's revision", r.realName(changed[len(r.workspace):]))
		}
	}
	content, err := r.digestOf(ctx, used, b.Dockerfile)
	if err != nil {
		return nil, err
	}
	inputs := digest.FromString(fmt.Sprintf("%s %q %q %q %s", h.Platform, file.Text, b.Target, b.Args, content))
	return r.images().Built(ctx, inputs, h.Platform, terminal.NewProgress(job.Stderr), func(archive string) error {
		all, err := visible()
		if err != nil {
			return err
		}
		if !slices.Contains(all.Names, r.realName(b.Dockerfile)) {
			return advice.Errorf("keep it among the files that the sandbox gets", "%s is ignored or excluded", b.Dockerfile)
		}
		tool, err := dockerbuild.Find(ctx, job.artifact.Target.Programs[0])
		if err != nil {
			return err
		}
		r.notifyf("building %s with %s", b.Dockerfile, tool.Name)
		// The copy has a name of its own: Buildah would run one that ends in .in through the C preprocessor, on the host.
		dir, copied := filepath.Join(filepath.Dir(archive), "context"), filepath.Join(filepath.Dir(archive), "Dockerfile")
		if err := r.copyFiles(ctx, used, dir, content); err != nil {
			return err
		}
		if err := os.WriteFile(copied, file.Text, 0o644); err != nil {
			return err
		}
		return tool.Build(ctx, b, copied, dir, archive, r.guard(job.Stderr))
	})
}

// visibleFiles lists what a sandbox would get of the workspace.
func (r *Runner) visibleFiles(ctx context.Context, spec plan.Workspace) (dockerbuild.Files, error) {
	repo, err := git.Discover(ctx, r.workspace)
	if err != nil {
		return dockerbuild.Files{}, err
	}
	names, err := workspace.Names(ctx, workspace.Source{Dir: r.workspace, Repo: repo, Spec: spec})
	return dockerbuild.Files{Dir: r.workspace, Names: names}, err
}

// realName resolves the symlinks in a path of the workspace. One that leaves it starts with "..", and names no visible file.
func (r *Runner) realName(name string) string {
	rel, _ := filepath.Rel(r.workspace, fsutil.RealPath(filepath.Join(r.workspace, name))) // both are absolute
	return rel
}

// buildContext returns the files that a build can use. For one that copies nothing, the workspace is not even listed.
func (r *Runner) buildContext(b plan.Recipe, file dockerfile.File, visible func() (dockerbuild.Files, error)) (dockerbuild.Files, error) {
	dir := r.realName(b.Context)
	if info, err := os.Stat(filepath.Join(r.workspace, dir)); err != nil || !info.IsDir() || !filepath.IsLocal(dir) {
		return dockerbuild.Files{}, advice.Errorf("image.context names one from the spec's directory", "the build's context, %s, is not a directory of the workspace", b.Context)
	}
	if len(file.Sources) == 0 {
		return dockerbuild.Files{Dir: r.workspace}, nil
	}
	all, err := visible()
	if err != nil {
		return all, err
	}
	rules, err := dockerfile.ReadIgnoreFile(r.workspace, b)
	if err != nil {
		return all, err
	}
	used := all.Below(dir)
	used.Names, err = file.Select(used.Names, rules, used.IsLink)
	return used, err
}

// digestOf names the content of the files that one user of them, such as a Dockerfile, takes from the workspace.
func (r *Runner) digestOf(ctx context.Context, files dockerbuild.Files, user string) (digest.Digest, error) {
	return files.Digest(ctx, filepath.Join(r.dirs.Cache, "contexts", digest.FromString(files.Dir+"\x00"+user).Encoded()))
}

func (r *Runner) copyFiles(ctx context.Context, files dockerbuild.Files, dst string, want digest.Digest) error {
	dropped, err := files.Copy(ctx, dst, want)
	if len(dropped) > 0 {
		r.notifyf("warning: left out symlinks that lead out of %s: %s", files.Dir, text.Some(dropped))
	}
	return err
}
