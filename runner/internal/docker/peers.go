package docker

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
)

// peers are the containers that share a network with one container.
type peers struct {
	engine *engine
	of     *container
}

// find prefers a container that is running. A stopped one keeps its names, so that they never stand for a host outside.
func (p peers) find(name string) (found *container) {
	p.engine.mu.Lock()
	defer p.engine.mu.Unlock()
	for _, c := range p.engine.containers {
		if !p.knowsAs(c, name) {
			continue
		}
		if c.run != nil {
			return c
		}
		found = c
	}
	return found
}

// knowsAs also takes a name that ends in its network's, as Docker's DNS does.
func (p peers) knowsAs(c *container, name string) bool {
	return slices.ContainsFunc(c.endpoints, func(end endpoint) bool {
		if p.of.endpointOn(end.network) < 0 {
			return false
		}
		names := c.namesAt(end)
		return slices.Contains(names, name) || slices.Contains(names, strings.TrimSuffix(name, "."+strings.ToLower(end.network.Name)))
	})
}

// Ports is as in [Peers]. They are those that the peer exposes, publishes or listens on.
func (p peers) Ports(name string) ([]uint16, bool) {
	c := p.find(name)
	if c == nil {
		return nil, false
	}
	ports := slices.Clone(c.request.Exposed)
	if r := p.engine.runOf(c); r != nil {
		ctx, cancel := context.WithTimeout(r.ctx, listeningPatience)
		defer cancel()
		listening, _ := r.sandbox.Listening(ctx) // Without an answer, the exposed ports are still right.
		ports = append(ports, listening...)
	}
	slices.Sort(ports)
	return slices.Compact(ports), true
}

// Dial is as in [Peers].
func (p peers) Dial(name string, port uint16) (net.Conn, error) {
	c := p.find(name)
	if c == nil {
		return nil, fmt.Errorf("no container on this one's networks is called %.300q", name)
	}
	return p.engine.dial(c, port)
}
