package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/targets"
)

// Check reports why this host could not run job as its artifact says, if it could not. It starts nothing.
func (r *Runner) Check(ctx context.Context, job Job) error {
	r, err := r.accept(&job)
	if err != nil {
		return err
	}
	if err := host.Installed(job.artifact.Target); err != nil {
		return err
	}
	h, err := r.host(ctx, job, git.Repo{})
	if err == nil {
		_, err = job.artifact.Bind(h)
	}
	return err
}

// engines remembers what each target's daemon has said of itself, so that many runs ask once.
type engines struct {
	mu    sync.Mutex
	known map[plan.Target]artifact.Engine
}

func (e *engines) of(ctx context.Context, t artifact.Target) (artifact.Engine, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if engine, ok := e.known[t.Name]; ok {
		return engine, nil
	}
	engine, err := host.Inspect(ctx, t)
	if err == nil {
		e.known[t.Name] = engine
	}
	return engine, err
}

// host gathers the facts of this machine to which the job's artifact is bound.
func (r *Runner) host(ctx context.Context, job Job, repo git.Repo) (artifact.Host, error) {
	t := job.artifact.Target
	engine, err := r.engines.of(ctx, t)
	if err != nil {
		return artifact.Host{}, err
	}
	h := artifact.Host{
		UID:          os.Geteuid(),
		GID:          os.Getegid(),
		Platform:     cmp.Or(job.artifact.Run.Platform, engine.Platform, host.PlatformOf(t, job.artifact.Run.Image)),
		Programs:     map[string]string{},
		Engine:       engine,
		Cgroups:      host.Local.Cgroups(os.Geteuid()),
		RootCgroups:  host.Local.RootCgroups(),
		MountSources: job.MountSources,
		Paths:        host.Existing(job.artifact.Run.HostPaths),
		Private: slices.DeleteFunc(append(r.dirs.Own(), r.dirs.Home, r.workspace, repo.Top, repo.CommonDir), func(dir string) bool {
			_, err := os.Stat(dir)
			return err != nil || dir == "/"
		}),
	}
	if slices.ContainsFunc(job.artifact.Run.Mounts, func(m plan.Mount) bool { return h.Source(m) == "" }) {
		return h, errors.New("the job's mounts have not been resolved")
	}
	h.Files = host.Files(slices.AppendSeq(slices.Collect(maps.Values(h.MountSources)), maps.Values(h.Paths)))
	for i, name := range slices.Concat(t.Programs, t.Optional) {
		if path := host.Program(name); path != "" && i == 0 {
			h.Programs[name] = path // it may go by the name that it is called
		} else if path != "" {
			h.Programs[name] = fsutil.RealPath(path)
		}
	}
	if h.Guest, err = host.Guest(h.Platform); err != nil {
		return h, err
	}
	info, err := os.Stat(h.Guest)
	if err == nil {
		h.GuestStamp = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
	}
	return h, err
}

// checkWorkspace refuses a workspace whose copy would hold what no sandbox may see.
func (r *Runner) checkWorkspace() error {
	if r.workspace == "/" || fsutil.Inside(r.dirs.Home, r.workspace) {
		return advice.Errorf("put the spec in the project's own directory", "the workspace, %s, holds your home directory", r.workspace)
	}
	for _, own := range r.dirs.Own() {
		if fsutil.Inside(own, r.workspace) {
			return advice.Errorf("set AGENTSPEC_HOME to a directory outside it", "the workspace holds agentspec's own files, in %s", own)
		}
	}
	return nil
}

// mention says what a launch will go without.
func (r *Runner) mention(job Job, launch *artifact.Launch) {
	run, t := job.artifact.Run, job.artifact.Target
	for _, f := range (&plan.Plan{Limits: run.Limits, Mounts: run.Mounts, Secrets: run.Secrets}).Requirements() {
		if !t.Table[f].Enforced {
			r.notifyf("%s is waived: target %s does not provide it", f, t.Name)
		}
	}
	for _, gap := range launch.Unenforced {
		r.notifyf("%s is waived and not enforced: %s", gap.Requirement, gap.Why)
	}
	for _, warning := range launch.Warnings {
		r.notify("warning: " + warning)
	}
}

// targetsThat names, for a hint, those that have some ability.
func targetsThat(can func(artifact.Target) bool) string {
	var names []plan.Target
	for _, t := range targets.All() {
		if can(artifact.Unseal(t)) {
			names = append(names, t.Name)
		}
	}
	return text.Join(names, "or")
}
