package supervise

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"sync"

	"github.com/agentspec/agentspec/internal/imagebuild"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/containerbox"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/pull"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// This file is the life of the Docker API within a run. containerbox.go makes the sandbox of each container.

// addContainers has a job serve the API, if the spec asks for one. That begins after prepare, and ends with the command.
// wait returns once all containers are gone.
func (r *run) addContainers(ctx context.Context, job *sandbox.Job) (wait func()) {
	if r.job.Artifact.Run.Containers == nil || !r.job.usesServices() {
		return func() {}
	}
	stop := func() {}
	stopOnce := sync.OnceFunc(func() { stop() })
	before := job.Before
	job.Before = func(starting context.Context, g sandbox.Guest) error {
		if err := before(starting, g); err != nil {
			return err
		}
		stopServing, err := r.serveDocker(ctx, g)
		if err != nil {
			return fmt.Errorf("cannot offer the Docker API: %w", err)
		}
		stop = stopServing
		return nil
	}
	job.Exited = func() { go stopOnce() }
	return stopOnce
}

// serveDocker serves the API in the agent's sandbox. stop ends it with all of its containers, and leaves only their output.
func (r *run) serveDocker(ctx context.Context, g sandbox.Guest) (stop func(), err error) {
	dir := r.record.Path(state.DockerDir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	entries := r.log(ctx)
	containers := r.job.Artifact.Run.Containers
	images := pull.New(pull.Config{
		Containers: containers, Platform: r.main.Host.Platform, Cache: imagebuild.Images(r.workspace().Dirs.Cache),
		Log: entries.Log, Network: proxy.HostNetwork(), DeniedHosts: r.job.DeniedHosts,
	})
	roster := containerbox.NewRoster(containerbox.RosterConfig{
		Dir: r.record.Dir, Log: entries.Log, Needles: entries.needles,
		Save: func(list []state.Container) { r.saveContainers(ctx, list) },
	})
	agent := containerbox.Agent{Guest: g, Ports: &r.main.board.published}
	sandboxes := &containerSandboxes{run: r, logged: ctx, images: images, noSecrets: &secret.Vault{}}
	server := docker.NewServer(
		docker.Backend{Images: images, Sandboxes: sandboxes, Agent: agent},
		docker.Options{Max: containers.Max, Dir: dir, Changed: roster.Note, Output: roster.Output},
	)
	stop = func() {
		server.Close()
		roster.Close()
		images.Close()
		if err := r.record.RemoveContainerDirs(); err != nil && !r.isDeleted() {
			r.workspace().Tellf("cannot remove the files of the run's containers: %v", err)
		}
	}
	// The port goes with the agent's sandbox.
	if _, _, err := agent.Ports.Add(g, netip.MustParseAddrPort(inside.DockerAddress).Port(), server.Serve); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (r *run) saveContainers(ctx context.Context, list []state.Container) {
	if err := r.editRecord(ctx, func() { r.record.Containers = list }); err != nil && !r.isDeleted() {
		r.workspace().Tellf("cannot note the run's containers: %v", err)
	}
}
