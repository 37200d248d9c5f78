package docker

import (
	"cmp"
	"net/http"

	containerapi "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	networkapi "github.com/moby/moby/api/types/network"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// logDriver is the one of Docker's that clients know they can read.
const logDriver = "json-file"

func (e *engine) inspectContainer(x *exchange, c *container) error {
	e.mu.Lock()
	details := c.inspect()
	e.mu.Unlock()
	return x.reply(http.StatusOK, details)
}

// inspect needs mu to be held, as do the other methods here. What they return shares nothing that can change.
func (c *container) inspect() containerapi.InspectResponse {
	args := c.request.Args()
	host := c.request.HostConfig
	host.LogConfig.Type = cmp.Or(host.LogConfig.Type, logDriver)
	host.RestartPolicy.Name = cmp.Or(host.RestartPolicy.Name, containerapi.RestartPolicyDisabled)
	details := containerapi.InspectResponse{
		ID:              c.id,
		Name:            "/" + c.name,
		Created:         timestamp(c.created),
		Path:            args[0],
		Args:            args[1:],
		Image:           c.image.ID.String(),
		Driver:          product,
		Platform:        "linux",
		Config:          &c.request.Config,
		HostConfig:      &host,
		Mounts:          c.mountPoints(),
		NetworkSettings: &containerapi.NetworkSettings{Ports: c.portMap(), Networks: c.endpointSettings()},
		State: &containerapi.State{
			Status:     c.shownState(),
			Running:    c.run != nil,
			Restarting: c.run == nil && c.restarts > 0, // Without this, Compose stops following the log at the exit.
			ExitCode:   c.last.status,
			Error:      cmp.Or(c.last.failure, c.last.unsaved),
			StartedAt:  timestamp(c.started),
			FinishedAt: timestamp(c.last.at),
			Health:     c.health,
		},
	}
	if c.run != nil {
		details.State.Pid = 1 // Some clients take 0 to mean stopped, and no process of the host is theirs to know.
	}
	for _, ex := range c.execs {
		if ex.status == nil {
			details.ExecIDs = append(details.ExecIDs, ex.id)
		}
	}
	return details
}

func (c *container) shownState() containerapi.ContainerState {
	if c.removing && c.run == nil {
		return containerapi.StateRemoving
	}
	return c.state
}

func (c *container) mountPoints() []containerapi.MountPoint {
	points := []containerapi.MountPoint{}
	for _, m := range c.request.Mounts {
		point := containerapi.MountPoint{Type: mount.Type(m.Kind), Source: m.Source, Destination: m.Target, RW: !m.ReadOnly}
		if m.Kind == mounts.Volume {
			point.Name = m.Source
			point.Source = ""
			point.Driver = volumeDriver
		}
		points = append(points, point)
	}
	return points
}

// endpointSettings have no addresses, since containers reach each other only by name.
func (c *container) endpointSettings() map[string]*networkapi.EndpointSettings {
	settings := map[string]*networkapi.EndpointSettings{}
	for _, end := range c.endpoints {
		settings[end.network.Name] = &networkapi.EndpointSettings{
			NetworkID:  end.network.ID,
			EndpointID: end.id,
			Aliases:    end.aliases,
			DNSNames:   c.namesAt(end),
		}
	}
	return settings
}
