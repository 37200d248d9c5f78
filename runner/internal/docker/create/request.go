// Package create checks the bodies of the Docker requests that make containers, execs, networks and volumes.
//
// A body is hostile. Each of its objects is read against a fixed list of fields, and only those fields reach the result.
// Any other field is refused by name, unless it has its zero value. A field that is harmless but has no effect here
// is kept for inspect, and gets a warning. Every error is the client's fault, and is worded for the client.
package create

import (
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// MaxBody bounds the bytes of a body.
const MaxBody = 1 << 20

// A Request is a container that a client may have. [Request.WithImage] completes it.
type Request struct {
	// Config has the image, command, variables, user, directory, labels, terminal, input and stop signal.
	Config container.Config
	// HostConfig is for inspect to give back. Act only on its AutoRemove and its ConsoleSize, which is rows and columns.
	HostConfig container.HostConfig

	Exposed   []uint16  // Exposed are the TCP ports, in order, with those that are published.
	Published []Binding // Published is in order of port.
	// Networks has the first network first. Docker's default is called "bridge". A container with no network has none.
	Networks []Endpoint
	Mounts   []mounts.Mount
	Warnings []string // Warnings are for the reply.
}

// A Binding publishes a TCP port of a container on the agent's loopback.
type Binding struct {
	Port     uint16
	HostPort uint16 // HostPort 0 asks for any free port.
}

// An Endpoint is a container's place in a network.
type Endpoint struct {
	Network string   // Network is a name or an ID.
	Aliases []string // Aliases are in lower case.
}

// A Health is a health check, with Docker's defaults filled in.
type Health struct {
	Args                                          []string
	Interval, Timeout, StartPeriod, StartInterval time.Duration
	Retries                                       int
}
