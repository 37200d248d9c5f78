package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// localhostPorts reads the ports of the agent's loopback that lead to a service's own.
func (c *checker) localhostPorts(f diag.Field, written map[string]json.Number, own []uint16) map[uint16]uint16 {
	if len(written) == 0 {
		return nil
	}
	if len(written) > maxPorts {
		c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d ports", maxPorts), "list only those that the agent uses"))
		return nil
	}
	ports := map[uint16]uint16{}
	for _, label := range slices.Sorted(maps.Keys(written)) {
		at := f.Key(label)
		number, err := strconv.ParseUint(label, 10, 16)
		local := uint16(number)
		target := c.port(at, written[label])
		switch {
		case err != nil || label[0] == '0':
			c.report(c.src.AtLabel(at, fmt.Sprintf("%.20q is not a port", label), `write a number from 1 to 65535, as in  "5433": 5432`))
		case local == netip.MustParseAddrPort(inside.ProxyAddress).Port():
			c.report(c.src.AtLabel(at, fmt.Sprintf("port %d is the sandbox's proxy", local), "choose another"))
		case !slices.Contains(own, target):
			c.report(c.src.AtValue(at, fmt.Sprintf("port %d is not among the service's ports", target), "add it to  ports"))
		default:
			ports[local] = target
		}
	}
	return ports
}

// A localPort is a port of the agent's loopback that a service asks for.
type localPort struct {
	number uint16
	field  diag.Field
}

// localPorts lists those of a service. An image's ports count once it is pinned.
func localPorts(s plan.Service) (ports []localPort) {
	if s.Localhost {
		for _, number := range possiblePorts(s) {
			ports = append(ports, localPort{number, s.Field.Key("localhost")})
		}
	}
	for _, number := range slices.Sorted(maps.Keys(s.LocalhostPorts)) {
		ports = append(ports, localPort{number, s.Field.Key("localhostPorts").Key(fmt.Sprint(number))})
	}
	return ports
}

// sharedLocalPorts reports each port of the agent's loopback that is asked for twice.
func sharedLocalPorts(p *plan.Plan) (diags diag.List) {
	type claim struct {
		service string
		field   diag.Field
	}
	claims := map[uint16]claim{}
	for _, s := range p.Services {
		for _, port := range localPorts(s) {
			first, taken := claims[port.number]
			if !taken {
				claims[port.number] = claim{s.Name, port.field}
				continue
			}
			message := fmt.Sprintf("services %s and %s would both be at localhost:%d", first.service, s.Name, port.number)
			if first.service == s.Name {
				message = fmt.Sprintf("service %s is at localhost:%d already", s.Name, port.number)
			}
			d := p.Source.AtLabel(port.field, message, "reach one by its name alone, or give it another number in  localhostPorts")
			d.Notes = []diag.Note{{Pos: p.Source.Place(first.field).Label, Message: "the other is here"}}
			diags = append(diags, d)
		}
	}
	return diags
}

// possiblePorts lists the ports that a service has on any platform.
func possiblePorts(s plan.Service) []uint16 {
	ports := slices.Clone(s.Ports)
	if s.Image.Pin != nil {
		for _, variant := range s.Image.Pin.Platforms {
			ports = append(ports, s.Settled(variant).Ports...)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
