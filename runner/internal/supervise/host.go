package supervise

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/targets"
)

// streamVariable has an engine stream the workspace, as a way round the faults of a shared file system.
const streamVariable = "AGENTSPEC_STREAM"

// Check reports why this host could not run job as its artifact says, if it could not. It starts nothing.
func (s Supervisor) Check(ctx context.Context, job Job) error {
	if err := host.Installed(job.Artifact.Target); err != nil {
		return err
	}
	for _, one := range append([]Job{job}, job.serviceJobs()...) {
		facts, err := s.hostFacts(ctx, one, git.Repo{})
		if err != nil {
			return err
		}
		if _, err := one.Artifact.Bind(facts); err != nil {
			return err
		}
	}
	return nil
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

// hostFacts gathers the facts of this machine to which the job's artifact is bound.
func (s Supervisor) hostFacts(ctx context.Context, job Job, repo git.Repo) (artifact.Host, error) {
	t := job.Artifact.Target
	engine, err := s.engines.of(ctx, t)
	if err != nil {
		return artifact.Host{}, err
	}
	w := s.Workspace
	h := artifact.Host{
		UID:          os.Geteuid(),
		GID:          os.Getegid(),
		Platform:     cmp.Or(job.Artifact.Run.Platform, engine.Platform, host.PlatformOf(t, job.Artifact.Run.Image)),
		Programs:     map[string]string{},
		Engine:       engine,
		MaxOpen:      host.MaxOpen(),
		Stream:       os.Getenv(streamVariable) == "1",
		TempDir:      fsutil.RealPath("/tmp"),
		Cgroups:      host.Local.Cgroups(os.Geteuid()),
		RootCgroups:  host.Local.RootCgroups(),
		MountSources: job.MountSources,
		Paths:        host.Existing(job.Artifact.Run.HostPaths),
		Private: slices.DeleteFunc(append(w.Dirs.Own(), w.Dirs.Home, w.Path, repo.Top, repo.CommonDir), func(dir string) bool {
			_, err := os.Stat(dir)
			return err != nil || dir == "/"
		}),
	}
	if slices.ContainsFunc(job.Artifact.Run.Mounts, func(m plan.Mount) bool { return h.Source(m) == "" }) {
		return h, errUnresolved
	}
	sources := slices.AppendSeq(slices.Collect(maps.Values(h.MountSources)), maps.Values(h.Paths))
	h.Files = host.Files(sources)
	h.NoExec = map[string]bool{".": fsutil.NoExec(fsutil.Existing(w.Dir))}
	for _, source := range sources {
		h.NoExec[source] = fsutil.NoExec(source)
	}
	for i, name := range slices.Concat(t.Programs, t.Optional) {
		if path := host.Program(name); path != "" && i == 0 {
			h.Programs[name] = path // The runtime may act by the name that it is called.
			h.Resolved = fsutil.RealPath(path)
		} else if path != "" {
			h.Programs[name] = fsutil.RealPath(path)
		}
	}
	h.Guest, err = host.Guest(h.Platform)
	if err != nil {
		return h, err
	}
	info, err := os.Stat(h.Guest)
	if err == nil {
		h.GuestStamp = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
	}
	return h, err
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
