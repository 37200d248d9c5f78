package importer

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// maxPortRange is how many ports a range may have to be carried over.
const maxPortRange = 32

// portRange reads PORT[-PORT].
func portRange(s string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 16)
	high, highErr := strconv.ParseUint(to, 10, 16)
	return int(low), int(high), lowErr == nil && highErr == nil && low <= high
}

// addPort reads a port of the container, or Docker's [ADDRESS:][HOST:]PORT[-PORT][/PROTOCOL].
func (im *importer) addPort(setting, s string) {
	s, protocol, _ := strings.Cut(s, "/")
	parts := strings.Split(s, ":")
	own := parts[len(parts)-1]
	first, last, ok := portRange(own)
	switch {
	case !im.checkLiteral(setting, own):
	case !ok:
		im.omit(setting, refusal{reason: "it is not a port"})
	case protocol != "" && !strings.EqualFold(protocol, "tcp"):
		im.omit(setting, refusal{reason: "only TCP ports are forwarded"})
	case last-first >= maxPortRange:
		im.omit(setting, refusal{"the range is too wide", "list those that you open yourself in  ports"})
	case first == last && im.servesAtLocalhost(first):
		im.omit(setting, unpublished)
	case im.ports > maxSettings: // The import will be refused.
	default:
		im.ports += last - first + 1
		im.d.At("ports").Origin = "ports"
		for port := first; port <= last; port++ {
			im.d.At("ports").Include(fmt.Sprint(port)).Origin = im.shown(setting)
		}
		if len(parts) > 1 && parts[len(parts)-2] != "" && parts[len(parts)-2] != own {
			im.omit("the host's side of "+setting,
				refusal{reason: "a port has the same number on the host's loopback, if that is free"})
		}
	}
}

// addHost notes an entry of /etc/hosts, written NAME:ADDRESS or NAME=ADDRESS.
func (im *importer) addHost(setting, entry string) {
	name, address, _ := strings.Cut(strings.Replace(entry, "=", ":", 1), ":")
	r := refusal{"a name leads somewhere only by an egress rule", addressRule(name, 8080)}
	if addr, err := netip.ParseAddr(address); err == nil && addr.IsLoopback() {
		r = refusal{"the sandbox's /etc/hosts is generated", "use localhost"}
	} else if err == nil {
		r.instead = fmt.Sprintf("egress: hosts: %q: {address: %q, ports: [443]}", name, address)
	}
	im.omit(setting+" "+entry, r)
}
