package plan

import (
	"fmt"
	"maps"
	"slices"
)

// A OneOff is what the user grants to one run, on top of its spec. Diagnostics name each part by the flag of "agentspec run" for it.
type OneOff struct {
	// Env takes the place of the spec's variables and secrets of the same names. Its values may be secrets.
	Env map[string]string `json:"env,omitempty"`
	// Mounts take the place of those at the same paths. A relative source starts at the current directory, and the default mode is [ReadOnly].
	Mounts []Mount `json:"mounts,omitempty"`
	// Hosts can be reached. Each is HOST, HOST:PORT, or a URL with no path.
	Hosts []string `json:"hosts,omitempty"`
	// Ports of the sandbox can be reached from the host.
	Ports []uint16 `json:"ports,omitempty"`
	// Image is named as in a spec, and takes the place of the spec's on every target.
	Image string `json:"image,omitempty"`
	// ImagePin is what Image stands for. If it is nil, the registry is asked.
	ImagePin *Pin `json:"imagePin,omitempty"`
}

// IsZero reports whether o grants nothing.
func (o OneOff) IsZero() bool {
	return len(o.Env)+len(o.Mounts)+len(o.Hosts)+len(o.Ports) == 0 && o.Image == ""
}

// Flags spells o as the command line does, without the values of its variables.
func (o OneOff) Flags() (flags []string) {
	if o.Image != "" {
		flags = append(flags, "--image "+o.Image)
	}
	for _, m := range o.Mounts {
		flags = append(flags, fmt.Sprintf("--mount %s:%s:%s", m.Source, m.Path, m.Mode))
	}
	for _, host := range o.Hosts {
		flags = append(flags, "--allow "+host)
	}
	for _, port := range o.Ports {
		flags = append(flags, fmt.Sprint("--port ", port))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Env)) {
		flags = append(flags, "--env "+name)
	}
	return flags
}
