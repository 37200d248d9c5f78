package docker

import (
	"io"
	"net/http"
	"runtime"
	"time"

	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/api/types/swarm"
	"github.com/moby/moby/api/types/system"
)

const (
	apiMinor      = 47
	apiVersion    = "1.47"
	minAPIVersion = "1.24"
	// engineVersion starts with the release of Docker that has this version of the API, since clients compare it.
	engineVersion = "27.2.0+agentspec"
	product       = "agentspec"
)

func ping(x *exchange) error {
	x.w.Header().Set("Cache-Control", "no-cache, no-store, must-revalidate")
	x.w.Header().Set("Swarm", string(swarm.LocalNodeStateInactive))
	x.w.Header().Set("Builder-Version", "1") // With no BuildKit, a build is one request, and its refusal reaches the user.
	x.begin(http.StatusOK, "text/plain; charset=utf-8")
	_, err := io.WriteString(x.w, "OK")
	return err
}

func version(x *exchange) error {
	details := map[string]string{"ApiVersion": apiVersion, "MinAPIVersion": minAPIVersion, "Os": "linux", "Arch": runtime.GOARCH, "Experimental": "false"}
	return x.reply(http.StatusOK, system.VersionResponse{
		Platform:      system.PlatformInfo{Name: product},
		Version:       engineVersion,
		APIVersion:    apiVersion,
		MinAPIVersion: minAPIVersion,
		Os:            "linux",
		Arch:          runtime.GOARCH,
		Components:    []system.ComponentVersion{{Name: "Engine", Version: engineVersion, Details: details}},
	})
}

// info tells nothing of the host that a sandbox cannot see for itself.
func (e *engine) info(x *exchange) error {
	info := system.Info{
		ID:                 e.id,
		Name:               product,
		ServerVersion:      engineVersion,
		OperatingSystem:    product,
		OSType:             "linux",
		Architecture:       map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH],
		NCPU:               runtime.NumCPU(),
		SystemTime:         timestamp(time.Now()),
		Driver:             product,
		LoggingDriver:      logDriver,
		CgroupDriver:       "none",
		IndexServerAddress: "https://index.docker.io/v1/",
		RegistryConfig:     &registry.ServiceConfig{},
		Plugins:            system.PluginsInfo{Volume: []string{volumeDriver}, Network: []string{"bridge", "null"}, Log: []string{logDriver}},
		Swarm:              swarm.Info{LocalNodeState: swarm.LocalNodeStateInactive},
		Labels:             []string{},
		// Given no warning, an old CLI derives ten of its own from the fields that are unset.
		Warnings: []string{"WARNING: Each container is a sandbox with the spec's limits, and its binds and volumes are copies."},
	}
	e.mu.Lock()
	info.Images = len(e.images)
	info.Containers = len(e.containers)
	for _, c := range e.containers {
		if c.run != nil {
			info.ContainersRunning++
		}
	}
	e.mu.Unlock()
	info.ContainersStopped = info.Containers - info.ContainersRunning
	return x.reply(http.StatusOK, info)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
