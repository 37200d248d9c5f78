package containerbox

import (
	"net"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// An Agent is the sandbox that the Docker API serves.
type Agent struct {
	Guest sandbox.Guest
	Ports *sandbox.Published // Ports must get that guest's connections to [channel.PublishedHost].
}

// Workspace is as in [docker.Agent].
func (Agent) Workspace() string { return inside.Workspace }

// WorkspaceFiles is as in [docker.Agent].
func (a Agent) WorkspaceFiles() docker.Files { return files{a.Guest, inside.Workspace} }

// Publish is as in [docker.Agent].
func (a Agent) Publish(port uint16, dial func() (net.Conn, error)) (uint16, func(), error) {
	return a.Ports.Add(a.Guest, port, func(client net.Conn) {
		server, err := dial()
		if err != nil {
			channel.Reset(client) // The guest has accepted it already, so this is the nearest to a refusal.
			return
		}
		_ = channel.Splice(client, server) // How it ended is between the two.
	})
}
