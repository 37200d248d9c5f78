package create

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/moby/moby/api/types/network"
)

// maxPorts bounds the exposed ports and the published ones, since a guest listens on each.
const maxPorts = 256

// isPort checks what Moby's parser does not, which takes any text for a protocol.
func isPort(port network.Port) bool {
	return port.Num() != 0 && slices.Contains([]network.IPProtocol{network.TCP, network.UDP, network.SCTP}, port.Proto())
}

func (p *parser) readBindings(v value) error {
	members, err := v.members()
	if err != nil {
		return err
	}
	p.HostConfig.PortBindings = network.PortMap{}
	for _, m := range members {
		port, err := network.ParsePort(m.key)
		if err != nil || !isPort(port) {
			return v.errorf(`has %.40q, which is not a port such as "5432/tcp"`, m.key)
		}
		read := func(binding value) error { return p.readBinding(port, binding) }
		if err := each(maxPorts, read)(v.field(port.String(), m.raw)); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) readBinding(port network.Port, v value) error {
	var given network.PortBinding
	if err := (fields{"HostIp": into(&given.HostIP), "HostPort": into(&given.HostPort)}).read(v); err != nil {
		return err
	}
	hostPorts, err := network.ParsePortRange(cmp.Or(given.HostPort, "0"))
	if err != nil {
		return v.errorf("has the HostPort %.40q, which is not a port", given.HostPort)
	}
	p.HostConfig.PortBindings[port] = append(p.HostConfig.PortBindings[port], given)
	if port.Proto() != network.TCP {
		p.warnings.add("Port %.40q is not published: only TCP is carried here.", port)
		return nil
	}
	if hostPorts.Start() != hostPorts.End() {
		p.warnings.add("Port %s is published on %d, the first of its range.", port, hostPorts.Start())
	}
	if !meansLocalhost(given.HostIP) {
		p.warnings.add("Port %s is published on localhost, and not on its HostIp.", port)
	}
	p.Published = append(p.Published, Binding{Port: port.Num(), HostPort: hostPorts.Start()})
	return nil
}

func meansLocalhost(addr netip.Addr) bool {
	return !addr.IsValid() || addr.IsUnspecified() || addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func (p *parser) settlePorts() error {
	if len(p.Config.ExposedPorts) > maxMembers {
		return fmt.Errorf("ExposedPorts has more than %d entries", maxMembers)
	}
	for port := range p.Config.ExposedPorts {
		if !isPort(port) {
			return fmt.Errorf("ExposedPorts has %.40q, but ports begin at 1, and are of tcp, udp or sctp", port)
		}
	}
	return p.listPorts()
}

// listPorts derives Exposed, and completes Published.
func (r *Request) listPorts() error {
	r.Exposed = nil
	for port := range r.Config.ExposedPorts {
		if port.Proto() == network.TCP {
			r.Exposed = append(r.Exposed, port.Num())
		}
	}
	published := map[uint16]bool{}
	for _, b := range r.Published {
		published[b.Port] = true
		r.Exposed = append(r.Exposed, b.Port)
	}
	slices.Sort(r.Exposed)
	r.Exposed = slices.Compact(r.Exposed)
	for _, port := range r.Exposed {
		if r.HostConfig.PublishAllPorts && !published[port] {
			r.Published = append(r.Published, Binding{Port: port})
		}
	}
	// Clients ask once for IPv4 and once for IPv6, and one listener serves for both.
	slices.SortFunc(r.Published, func(a, b Binding) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.HostPort, b.HostPort))
	})
	r.Published = slices.Compact(r.Published)
	if max(len(r.Exposed), len(r.Published)) > maxPorts {
		return fmt.Errorf("a container can expose and publish at most %d TCP ports, with those of its image", maxPorts)
	}
	return nil
}
