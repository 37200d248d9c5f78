package docker

import (
	"net/http"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
)

// An endpoint is a container's place in a network. All that reads or changes endpoints holds the engine's mu.
type endpoint struct {
	id      string
	network *network
	aliases []string
}

// endpointOn returns an index of the container's endpoints, or -1.
func (c *container) endpointOn(n *network) int {
	return slices.IndexFunc(c.endpoints, func(end endpoint) bool { return end.network == n })
}

// join adds to the aliases if the container is on the network already: a request can name that both by name and by ID.
func (c *container) join(n *network, aliases []string) error {
	if n.Driver != "bridge" {
		return forbidden("a container cannot join the network %s here; publish its ports, or put the containers on a network of their own", n.Name)
	}
	i := c.endpointOn(n)
	if i >= 0 {
		aliases = distinct(slices.Concat(c.endpoints[i].aliases, aliases))
	}
	if len(aliases) > maxAliases {
		return invalid("a container can have at most %d aliases on a network", maxAliases)
	}
	if i >= 0 {
		c.endpoints[i].aliases = aliases
	} else {
		c.endpoints = append(c.endpoints, endpoint{id: newID(), network: n, aliases: aliases})
	}
	return nil
}

func (c *container) leave(n *network) {
	c.endpoints = slices.DeleteFunc(c.endpoints, func(end endpoint) bool { return end.network == n })
}

// namesAt returns those by which the others on a network reach a container.
func (c *container) namesAt(end endpoint) []string {
	own := []string{strings.ToLower(c.request.Config.Hostname), strings.ToLower(c.name), shortID(c.id)}
	return distinct(append(own, end.aliases...))
}

// ownNames returns those by which a container reaches itself, with its host name first.
func (c *container) ownNames() []string {
	names := []string{c.request.Config.Hostname}
	for _, end := range c.endpoints {
		names = append(names, c.namesAt(end)...)
	}
	return distinct(names)
}

// distinct keeps the first of each name.
func distinct(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

// onConnection makes a route of a change to a container's place in a network, which it calls with mu held.
func (e *engine) onConnection(change func(n *network, c *container, aliases []string) error) route {
	return func(x *exchange) error {
		request, _, err := parseBody(x, create.ParseConnection)
		if err != nil {
			return err
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		n, err := e.findNetwork(x.PathValue("id"))
		if err != nil {
			return err
		}
		c, err := e.findContainer(request.Container)
		if err != nil {
			return err
		}
		if err := change(n, c, request.Aliases); err != nil {
			return err
		}
		x.begin(http.StatusOK, "")
		return nil
	}
}

func (e *engine) connect(n *network, c *container, aliases []string) error {
	if len(c.request.Networks) == 0 {
		return invalid("container %s was created with no network, so it can join none", c.name)
	}
	if c.endpointOn(n) >= 0 && c.run != nil {
		return forbidden("endpoint with name %s already exists in network %s", c.name, n.Name)
	}
	if err := c.join(n, aliases); err != nil {
		return err
	}
	e.announceNetwork(n, events.ActionConnect, map[string]string{"container": c.id})
	return nil
}

// disconnect bars new connections. Those that are open stay so.
func (e *engine) disconnect(n *network, c *container, _ []string) error {
	if c.endpointOn(n) < 0 {
		return forbidden("container %s is not connected to network %s", c.id, n.Name)
	}
	c.leave(n)
	e.announceNetwork(n, events.ActionDisconnect, map[string]string{"container": c.id})
	return nil
}
