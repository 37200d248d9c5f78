package create

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxNetworks = 32
	maxAliases  = 64

	defaultNetwork = "bridge"
	noNetwork      = "none"
	stillEgress    = "the spec's containers.egress decides which hosts every container can reach"
)

// A Network is one that a client may make.
type Network struct {
	Name       string
	Labels     map[string]string
	Internal   bool // Internal and Attachable are for inspect to give back.
	Attachable bool
	Warnings   []string
}

// ParseNetwork checks the body of POST /networks/create.
func ParseNetwork(body []byte) (Network, error) {
	var n Network
	var w warnings
	const onlyBridge = "a network here is a group of names, like a local bridge; leave it out"
	err := fields{
		"Name":           checked(&n.Name, checkHostName),
		"Labels":         checked(&n.Labels, checkLabels),
		"Attachable":     into(&n.Attachable),
		"CheckDuplicate": ignore,
		"Internal":       w.unused(into(&n.Internal), stillEgress),
		"EnableIPv4":     ignore,
		"EnableIPv6":     w.unused(ignore, byName),
		"Driver":         refuse(onlyBridge, "bridge", "default"),
		"Scope":          refuse(onlyBridge, "local"),
		"Ingress":        refuse(onlyBridge),
		"ConfigOnly":     refuse(onlyBridge),
		"ConfigFrom":     fields{"Network": refuse(onlyBridge)}.read,
		"Options":        refuse(onlyBridge),
		"IPAM": fields{
			"Driver":  refuse(onlyBridge, "default"),
			"Options": refuse(onlyBridge),
			"Config":  w.unused(ignore, byName),
		}.read,
	}.readBody(body)
	if err != nil {
		return Network{}, err
	}
	if n.Name == "" {
		return Network{}, errors.New("the request gives the network no Name")
	}
	n.Warnings = w
	return n, nil
}

// A Connection adds a container to a network, or takes it off.
type Connection struct {
	Container string   // Container is a name or an ID.
	Aliases   []string // Aliases are in lower case.
}

// ParseConnection checks the body of POST /networks/ID/connect or disconnect.
// Their replies carry no warnings, so what would have no effect is refused.
func ParseConnection(body []byte) (Connection, error) {
	var c Connection
	var w warnings
	err := fields{
		"Container":      checked(&c.Container, checkWord),
		"EndpointConfig": endpointFields(&c.Aliases, &w).read,
		"Force":          ignore,
		"networkId":      ignore, // The client for Java repeats this from the path.
	}.readBody(body)
	switch {
	case err != nil:
		return Connection{}, err
	case len(w) > 0:
		return Connection{}, fmt.Errorf("%s Leave it out", w[0])
	case c.Container == "":
		return Connection{}, errors.New("the request names no Container")
	}
	return c, nil
}

func endpointFields(aliases *[]string, w *warnings) fields {
	readAlias := func(v value) error {
		var alias string
		if err := checked(&alias, optional(checkHostName))(v); err != nil {
			return err
		}
		if alias = strings.ToLower(alias); alias != "" && !slices.Contains(*aliases, alias) {
			*aliases = append(*aliases, alias)
		}
		return nil
	}
	noAddress := w.unused(ignore, byName)
	return fields{
		"Aliases":    each(maxAliases, readAlias),
		"DriverOpts": refuse("a network here has no driver; leave it out"),
		"Links":      w.unused(ignore, "give the other container an alias"),
		"IPAMConfig": fields{"IPv4Address": noAddress, "IPv6Address": noAddress, "LinkLocalIPs": noAddress}.read,
		"MacAddress": noAddress,
		"GwPriority": noAddress,

		// Docker fills these in itself, whatever a client sends.
		"NetworkID": ignore, "EndpointID": ignore, "DNSNames": ignore,
		"Gateway": ignore, "IPAddress": ignore, "IPPrefixLen": ignore,
		"IPv6Gateway": ignore, "GlobalIPv6Address": ignore, "GlobalIPv6PrefixLen": ignore,
	}
}

func (p *parser) readEndpoints(v value) error {
	members, err := v.members()
	if err != nil {
		return err
	}
	if len(members) > maxNetworks {
		return v.errorf("has more than %d networks", maxNetworks)
	}
	for _, m := range members {
		var e Endpoint
		e.Network, err = networkName(m.key)
		if err != nil {
			return v.errorf("%v", err)
		}
		if settings := v.field(e.Network, m.raw); !settings.isNull() {
			if err := endpointFields(&e.Aliases, &p.warnings).read(settings); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(p.endpoints, func(other Endpoint) bool { return other.Network == e.Network }) {
			return v.errorf("has the network %q twice", e.Network)
		}
		p.endpoints = append(p.endpoints, e)
	}
	return nil
}

// networkName returns the name of the network that a mode stands for.
func networkName(mode string) (string, error) {
	switch {
	case mode == "" || mode == "default":
		return defaultNetwork, nil
	case mode == "host" || strings.Contains(mode, ":"):
		return "", fmt.Errorf("%.80q is refused: a container shares no network with the host or with another container; "+
			"publish its ports, or put the containers on one network", mode)
	}
	return mode, checkHostName(mode)
}

func (p *parser) settleNetworks() error {
	first, err := networkName(string(p.HostConfig.NetworkMode))
	if err != nil {
		return fmt.Errorf("HostConfig.NetworkMode %w", err)
	}
	if p.HostConfig.NetworkMode == "" {
		p.HostConfig.NetworkMode = "default"
	}
	// As in Docker, the default network is only for a container that names no other.
	if first != defaultNetwork || len(p.endpoints) == 0 {
		p.Networks = []Endpoint{{Network: first}}
	}
	for _, e := range p.endpoints {
		if e.Network == first && first != defaultNetwork {
			p.Networks[0] = e
		} else {
			p.Networks = append(p.Networks, e)
		}
	}
	none := slices.ContainsFunc(p.Networks, func(e Endpoint) bool { return e.Network == noNetwork })
	if none && len(p.Networks) > 1 {
		return errors.New(`a container with the network "none" can have no other`)
	}
	if none || p.Config.NetworkDisabled {
		p.Networks = nil
		p.Published = nil
		p.HostConfig.PublishAllPorts = false
		p.warnings.add("With no network, the container reaches no other container and publishes no port, but %s.", stillEgress)
	}
	return nil
}
