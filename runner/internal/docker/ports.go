package docker

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	networkapi "github.com/moby/moby/api/types/network"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
)

// A publishedPort is a listener in the agent's sandbox. Its HostPort is the one that it got.
type publishedPort struct {
	create.Binding
	stop func()
}

// publish opens all of a container's ports, or none.
func (e *engine) publish(c *container) (ports []publishedPort, err error) {
	for _, binding := range c.request.Published {
		port, err := e.publishOne(c, binding)
		if err != nil {
			e.unpublish(ports)
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func (e *engine) publishOne(c *container, binding create.Binding) (publishedPort, error) {
	if !e.countPorts(1) {
		return publishedPort{}, tooMany("a run's containers can publish at most %d ports together; publish fewer, or stop a container", maxPorts)
	}
	got, stop, err := e.Agent.Publish(binding.HostPort, func() (net.Conn, error) { return e.dial(c, binding.Port) })
	if err != nil {
		e.countPorts(-1)
		if holder, ok := e.publisherOf(binding.HostPort); ok {
			err = fmt.Errorf("port is already allocated to container %s", holder) // Scripts look for these words of Docker's.
		}
		return publishedPort{}, failed("cannot publish port %d on localhost:%d: %w; choose another port, or get a free one with  -p %[1]d",
			binding.Port, binding.HostPort, err)
	}
	return publishedPort{create.Binding{Port: binding.Port, HostPort: got}, stop}, nil
}

// publisherOf returns the name of the container that has a port of the agent's sandbox.
func (e *engine) publisherOf(hostPort uint16) (name string, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.containers {
		if c.run != nil && slices.ContainsFunc(c.run.ports, func(port publishedPort) bool { return port.HostPort == hostPort }) {
			return c.name, true
		}
	}
	return "", false
}

func (e *engine) unpublish(ports []publishedPort) {
	for _, port := range ports {
		port.stop()
	}
	e.countPorts(-len(ports))
}

// countPorts changes the number of published ports, unless that would pass the limit.
func (e *engine) countPorts(change int) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.published+change > maxPorts {
		return false
	}
	e.published += change
	return true
}

func (e *engine) dial(c *container, port uint16) (net.Conn, error) {
	r := e.runOf(c)
	if r == nil {
		return nil, notRunning(c)
	}
	return r.sandbox.Dial(port)
}

// portMap has the exposed and the published ports of a container that is running. The caller holds mu.
func (c *container) portMap() networkapi.PortMap {
	ports := networkapi.PortMap{}
	if c.run == nil {
		return ports
	}
	for port := range c.request.Config.ExposedPorts {
		ports[port] = nil
	}
	for _, published := range c.run.ports {
		port, _ := networkapi.PortFrom(published.Port, networkapi.TCP)
		binding := networkapi.PortBinding{HostIP: localhost(), HostPort: strconv.Itoa(int(published.HostPort))}
		ports[port] = append(ports[port], binding)
	}
	return ports
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }
