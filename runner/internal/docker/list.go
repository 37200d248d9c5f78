package docker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	containerapi "github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/runner/internal/docker/filter"
)

// A listed container is one as the list's filters see it.
type listed struct {
	containerapi.Summary
	status int
}

func (e *engine) listContainers(x *exchange) error {
	filters, err := x.filters("id", "name", "label", "status", "health", "exited", "ancestor", "network", "volume", "expose", "publish", "before", "since")
	if err != nil {
		return err
	}
	for _, state := range filters["status"] {
		if containerapi.ValidateContainerState(containerapi.ContainerState(state)) != nil {
			return invalid("invalid filter 'status=%.40s': use created, running, removing or exited", state)
		}
	}
	limit, err := x.number("limit", 0)
	if err != nil {
		return err
	}
	candidates, err := e.candidates(filters)
	if err != nil {
		return err
	}
	all := x.flag("all") || limit > 0 || len(filters["status"]) > 0
	hasName := filters.Names()
	var list []containerapi.Summary
	for _, c := range candidates {
		if (all || c.State == containerapi.StateRunning) && hasName(c.Names[0], c.Names[0][1:]) && c.passes(filters) {
			list = append(list, c.Summary)
		}
	}
	if limit > 0 {
		list = list[:min(len(list), limit)]
	}
	return replyList(x, list)
}

// candidates applies the filters that name other things of the engine. It puts the newest container first.
func (e *engine) candidates(filters filter.Set) (list []listed, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := 0
	end := len(e.containers)
	for _, key := range filters["since"] {
		c, err := e.findContainer(key)
		if err != nil {
			return nil, err
		}
		first = max(first, slices.Index(e.containers, c)+1)
	}
	for _, key := range filters["before"] {
		c, err := e.findContainer(key)
		if err != nil {
			return nil, err
		}
		end = min(end, slices.Index(e.containers, c))
	}
	ancestors := map[string]bool{}
	for _, name := range filters["ancestor"] {
		if image, _, err := e.findImage(name); err == nil {
			ancestors[image.ID.String()] = true
		}
	}
	for _, c := range slices.Backward(e.containers[first:max(first, end)]) {
		if len(filters["ancestor"]) == 0 || ancestors[c.image.ID.String()] {
			list = append(list, listed{c.summarize(), c.last.status})
		}
	}
	return list, nil
}

func (c listed) passes(filters filter.Set) bool {
	var networks, volumes, exposed, published, exited []string
	for name, end := range c.NetworkSettings.Networks {
		networks = append(networks, name, end.NetworkID, shortID(end.NetworkID))
	}
	for _, m := range c.Mounts {
		volumes = append(volumes, cmp.Or(m.Name, m.Source), m.Destination)
	}
	for _, port := range c.Ports {
		exposed = append(exposed, portSpellings(port.PrivatePort, port.Type)...)
		if port.PublicPort != 0 {
			published = append(published, portSpellings(port.PublicPort, port.Type)...)
		}
	}
	if c.State == containerapi.StateExited {
		exited = append(exited, strconv.Itoa(c.status))
	}
	return filters.Begins("id", c.ID) && filters.Labels(c.Labels) &&
		filters.Has("status", string(c.State)) && filters.Has("health", string(c.Health.Status)) && filters.Has("exited", exited...) &&
		filters.Has("network", networks...) && filters.Has("volume", volumes...) &&
		filters.Has("expose", exposed...) && filters.Has("publish", published...)
}

func portSpellings(port uint16, protocol string) []string {
	full := fmt.Sprintf("%d/%s", port, protocol)
	return []string{full, strings.TrimSuffix(full, "/tcp")}
}

// summarize needs mu to be held, as do the methods below.
func (c *container) summarize() containerapi.Summary {
	summary := containerapi.Summary{
		ID:              c.id,
		Names:           []string{"/" + c.name},
		Image:           c.request.Config.Image,
		ImageID:         c.image.ID.String(),
		Command:         c.commandLine,
		Created:         c.created.Unix(),
		Labels:          c.request.Config.Labels,
		State:           c.shownState(),
		Status:          c.describeState(),
		Health:          &containerapi.HealthSummary{Status: containerapi.NoHealthcheck},
		Ports:           c.portSummaries(),
		Mounts:          c.mountPoints(),
		NetworkSettings: &containerapi.NetworkSettingsSummary{Networks: c.endpointSettings()},
	}
	summary.HostConfig.NetworkMode = string(c.request.HostConfig.NetworkMode)
	if c.health != nil {
		summary.Health = &containerapi.HealthSummary{Status: c.health.Status, FailingStreak: c.health.FailingStreak}
	}
	return summary
}

func (c *container) portSummaries() []containerapi.PortSummary {
	list := []containerapi.PortSummary{}
	if c.run == nil {
		return list
	}
	for port, bindings := range c.portMap() {
		if len(bindings) == 0 {
			list = append(list, containerapi.PortSummary{PrivatePort: port.Num(), Type: string(port.Proto())})
		}
	}
	for _, port := range c.run.ports {
		list = append(list, containerapi.PortSummary{IP: localhost(), PrivatePort: port.Port, PublicPort: port.HostPort, Type: "tcp"})
	}
	slices.SortStableFunc(list, func(a, b containerapi.PortSummary) int { return cmp.Compare(a.PrivatePort, b.PrivatePort) })
	return list
}

// describeState uses Docker's words, which scripts and clients search.
func (c *container) describeState() string {
	switch c.shownState() {
	case containerapi.StateCreated:
		return "Created"
	case containerapi.StateRemoving:
		return "Removal In Progress"
	case containerapi.StateExited:
		return fmt.Sprintf("Exited (%d) %s ago", c.last.status, units.HumanDuration(time.Since(c.last.at)))
	}
	up := "Up " + units.HumanDuration(time.Since(c.started))
	switch {
	case c.health == nil:
		return up
	case c.health.Status == containerapi.Starting:
		return up + " (health: starting)"
	}
	return fmt.Sprintf("%s (%s)", up, c.health.Status)
}
