package plan

import (
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

// MaxServices is the most services that a spec can have.
const MaxServices = 32

// A Service is one more sandbox of a run, which the others reach by its name. It has no access but its own.
type Service struct {
	Role
	Image     Image
	Env       map[string]string // literal values, on top of the image's
	Mounts    []Mount           // sorted by Path; none is a copy
	Secrets   []Secret          // sorted by Name
	Egress    egress.Rules
	PresetEnv map[string]string // as in [Plan]
	Limits    Limits            // the run's, where the service sets none of its own
	Field     diag.Field
}

// A Role is how a service is started and reached. What it leaves empty is taken from the image, by [Role.Settled].
type Role struct {
	Name      string   `json:"name"`
	Aliases   []string `json:"aliases,omitempty"`   // further names; sorted
	Localhost bool     `json:"localhost,omitempty"` // its ports are also on the loopback of the agent's sandbox
	Ports     []uint16 `json:"ports,omitempty"`     // those that the run's other sandboxes can reach; sorted

	// LocalhostPorts holds, for further ports of the agent's loopback, the one of Ports that each leads to.
	LocalhostPorts map[uint16]uint16 `json:"localhostPorts,omitempty"`

	Entrypoint []string `json:"entrypoint,omitzero"` // nil for the image's, and empty for none
	Command    []string `json:"command,omitempty"`   // the entrypoint's arguments
	Dir        string   `json:"dir,omitempty"`
	User       string   `json:"user,omitempty"` // spelled as in an image's USER
	Root       bool     `json:"root,omitempty"` // it runs as pretend root, as setup does

	Files map[string]string `json:"files,omitempty"` // for each path of the service, the path of the workspace that it shows
	Data  []string          `json:"data,omitempty"`  // directories that last through a resume; sorted

	After       []string `json:"after,omitempty"` // the services that must be ready before it starts; sorted
	Once        bool     `json:"once,omitempty"`  // it is ready when it has exited with status 0
	Ready       []string `json:"ready,omitempty"` // succeeds once it is ready; with none, its first port must accept
	ReadyWithin Seconds  `json:"readyWithin"`
}

// ServiceDefaults is what an image says of running it as a service, besides what its [Variant] holds.
type ServiceDefaults struct {
	Entrypoint []string `json:"entrypoint,omitempty"` // the first words of the variant's Command
	Dir        string   `json:"dir,omitempty"`
	Ports      []uint16 `json:"ports,omitempty"`   // the TCP ports of EXPOSE; sorted
	Health     []string `json:"health,omitempty"`  // the command of HEALTHCHECK, as an argument list
	Volumes    []string `json:"volumes,omitempty"` // sorted
	StopSignal string   `json:"stopSignal,omitempty"`
}

// Settled returns r with the image's defaults in the place of all that it leaves empty.
// As in Docker, an entrypoint of r's own does not get the image's CMD.
func (r Role) Settled(image Variant) Role {
	var defaults ServiceDefaults
	if image.Service != nil {
		defaults = *image.Service
	}
	if r.Entrypoint == nil {
		words := min(len(defaults.Entrypoint), len(image.Command))
		r.Entrypoint = image.Command[:words]
		r.Command = orDefault(r.Command, image.Command[words:])
	}
	if r.Dir == "" {
		r.Dir = defaults.Dir
	}
	if r.User == "" {
		r.User = image.User
	}
	r.Ports = orDefault(r.Ports, defaults.Ports)
	r.Ready = orDefault(r.Ready, defaults.Health)
	r.Data = orDefault(r.Data, defaults.Volumes)
	return r
}

func orDefault[T any](own, fallback []T) []T {
	if len(own) > 0 {
		return own
	}
	return fallback
}
