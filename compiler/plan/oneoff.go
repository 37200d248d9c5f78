package plan

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// A OneOff is what the user grants to one run, on top of its spec. Diagnostics name each part by the flag of "agentspec run" for it.
type OneOff struct {
	// Env takes the place of the spec's variables and secrets of the same names. Its values may be secrets.
	Env map[string]string `json:"env,omitempty"`
	// Mounts take the place of those at the same paths. A relative source starts at the current directory, and the default mode is [ReadOnly].
	Mounts []Mount `json:"mounts,omitempty"`
	// Hosts can be reached. Each is HOST, HOST:PORT, SCHEME://HOST[:PORT], a URL to read, or the name of a preset.
	Hosts []string `json:"hosts,omitempty"`
	// Denied cannot be reached, whatever the spec allows. Only those of Hosts that a pattern covers are exempt from it.
	Denied []egress.Pattern `json:"denied,omitempty"`
	// Ports of the sandbox can be reached from the host.
	Ports []uint16 `json:"ports,omitempty"`
	// Image is named as in a spec, and takes the place of the spec's on every target.
	Image string `json:"image,omitempty"`
	// ImagePin is what Image stands for. If it is nil, the registry is asked.
	ImagePin *Pin `json:"imagePin,omitempty"`
}

// IsZero reports whether o changes nothing.
func (o OneOff) IsZero() bool {
	return len(o.Env)+len(o.Mounts)+len(o.Hosts)+len(o.Denied)+len(o.Ports) == 0 && o.Image == ""
}

// Flags spells o as the command line does, without the values of its variables.
func (o OneOff) Flags() (flags []string) {
	if o.Image != "" {
		flags = append(flags, "--image "+o.Image)
	}
	for _, m := range o.Mounts {
		flags = append(flags, fmt.Sprintf("--mount %s:%s:%s", m.Source, m.Path, m.Mode))
	}
	for _, host := range o.Denied {
		flags = append(flags, "--deny "+string(host))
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

// Deny returns o with hosts taken back, and without its own grants of them.
func (o OneOff) Deny(hosts egress.Pattern) OneOff {
	o.Hosts = slices.DeleteFunc(slices.Clone(o.Hosts), func(grant string) bool { return hosts.Covers(hostOf(grant)) })
	o.Denied = append(slices.DeleteFunc(slices.Clone(o.Denied), hosts.Covers), hosts)
	return o
}

// hostOf returns the hosts that one of [OneOff.Hosts] names.
func hostOf(grant string) egress.Pattern {
	if host, err := egress.ParsePattern(grant); err == nil {
		return host
	}
	if !strings.Contains(grant, "://") {
		grant = "//" + grant
	}
	u, err := url.Parse(grant)
	if err != nil {
		return ""
	}
	host, _ := egress.ParsePattern(u.Hostname()) // The compiler refuses a grant that has none.
	return host
}

// OneOffRules returns those of a Plan's rules that come from [OneOff.Hosts].
func OneOffRules(rules egress.Rules) egress.Rules {
	return slices.DeleteFunc(slices.Clone(rules), func(r egress.Rule) bool { return !strings.HasPrefix(string(r.Field), "--allow") })
}
