package importer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/lazy"
)

// besideConsole holds the usual ports of servers that have a console too, which is often the only port that is published.
var besideConsole = []int{1025, 4222, 5672, 7687, 9000}

var portOption = lazy.Regexp(`(?:^| )(?:-p |--port[ =]|-c port=|--listen-addr=\S*:)(\d+)\b`)

// ownPort returns the port that a well-known server is told to use, or else its usual one.
func (n *neighbour) ownPort() int {
	written, _ := n.lookupEnv("PGPORT")
	if value, set := n.lookupEnv("MYSQL_TCP_PORT"); set {
		written = value
	}
	if found := portOption().FindStringSubmatch(strings.Join(n.command, " ")); found != nil {
		written = found[1]
	}
	if port, err := strconv.Atoi(formatReferences(written)); err == nil && (n.usual != 0 || strings.Contains(n.image, "cockroach")) {
		return port
	}
	return n.usual
}

// readPorts finds the ports that the service listens on, and whether the container finds them at localhost.
func (n *neighbour) readPorts(p *project) {
	network := p.networkOwner(n.owner)
	ownNetwork := "host"
	if n.Service != "" {
		ownNetwork = p.networkOwner(n.Service)
	}
	n.localhost = network == ownNetwork
	if n.localhost {
		delete(n.rest.values, "network_mode")
	} else if network != n.owner && network != "host" {
		n.omit("network_mode service:"+network, refusal{"a service's localhost is its own", "have it reach " + network + " by that name"})
	}
	own := n.ownPort()
	// The owner of a shared network publishes the ports of all who are in it.
	onlyOwn := n.localhost && network == n.owner && own != 0
	for _, port := range objects(n.rest.list("ports")) {
		target := valueText(port["target"])
		published := valueText(port["published"])
		switch {
		case onlyOwn && target != strconv.Itoa(own):
			n.omit("port "+target, refusal{"it is published for another service in the same network", "if the agent serves it, list it in  ports"})
		case !n.listen(target + "/" + valueText(port["protocol"])):
		case ownNetwork != "host":
			n.omit("the host's side of port "+target, unpublished)
		case !n.localhost: // On the host's network, Compose ignores the mapping.
			n.publish(published, target)
		}
	}
	for _, port := range n.rest.texts("expose") {
		n.listen(port)
	}
	// With no ports it has those of its image, which knows nothing of an option.
	if own != n.usual || onlyOwn || len(n.listens) > 0 && slices.Contains(besideConsole, own) {
		n.listen(strconv.Itoa(own))
	}
}

// publish has a port or a range of the service at the numbers that the host would find it at.
// Where Compose picks the number, or a variable does, it is the service's own.
func (n *neighbour) publish(published, target string) {
	first, last, _ := portRange(target)
	local, _, ok := portRange(published)
	if !ok || local == 0 {
		local = first
	}
	for port := first; port <= last; port++ {
		n.published[local+port-first] = port
	}
}

// writeLocalhost writes where the container finds the service on its loopback.
func (n *neighbour) writeLocalhost() {
	renumbered := false
	for local, port := range n.published {
		renumbered = renumbered || local != port
	}
	switch {
	case n.once:
	case renumbered:
		for _, local := range slices.Sorted(maps.Keys(n.published)) {
			f := n.out.At("localhostPorts", strconv.Itoa(local)).SetCUE(strconv.Itoa(n.published[local]))
			f.Origin = n.setting(fmt.Sprintf("port %d:%d", local, n.published[local]))
		}
	case n.localhost || len(n.published) > 0:
		n.out.At("localhost").SetCUE("true").Origin = n.setting("localhost")
	}
}

// listen adds PORT[-PORT][/PROTOCOL] to the service's ports, and reports whether it could.
func (n *neighbour) listen(written string) bool {
	numbers, protocol, _ := strings.Cut(written, "/")
	setting := "port " + strings.TrimSuffix(strings.TrimSuffix(written, "/"), "/tcp")
	first, last, ok := portRange(numbers)
	switch {
	case !n.checkLiteral(setting, numbers):
	case !ok:
		n.omit(setting, refusal{reason: "it is not a port"})
	case protocol != "" && !strings.EqualFold(protocol, "tcp"):
		n.omit(setting, refusal{reason: "only TCP ports are forwarded"})
	case last-first >= maxPortRange || len(n.listens) > maxSettings:
		n.omit(setting, refusal{"the range is too wide", "list those that are used in the service's  ports"})
	default:
		for port := first; port <= last; port++ {
			n.listens = append(n.listens, port)
		}
		return true
	}
	return false
}

// hostAndPort matches "db:5432", but not a user and a password, which "@" follows.
var hostAndPort = lazy.Regexp(`([\w.-]+):(\d{2,5})(?:$|[^\w@.:-])`)

// addMentionedPorts adds the ports at which variables say that the service is. In Compose, those need no declaration.
func (n *neighbour) addMentionedPorts(variables []variable) {
	isOwn := func(host string) bool { return host == n.owner || slices.Contains(n.aliases, host) }
	declared := len(n.listens) > 0
	values := map[string]string{}
	for _, v := range variables {
		values[v.name] = formatReferences(v.value)
	}
	var mentioned []string
	for _, v := range variables {
		value := formatReferences(v.value)
		for _, found := range hostAndPort().FindAllStringSubmatch(value, -1) {
			if isOwn(found[1]) {
				mentioned = append(mentioned, found[2])
			}
		}
		if prefix, ok := strings.CutSuffix(v.name, "HOST"); ok && isOwn(value) {
			mentioned = append(mentioned, values[prefix+"PORT"])
		}
	}
	for _, written := range mentioned {
		port, err := strconv.ParseUint(written, 10, 16)
		if err == nil && (declared || int(port) != n.usual) {
			n.listens = append(n.listens, int(port))
		}
	}
	if !declared && len(n.listens) > 0 && slices.Contains(mentioned, strconv.Itoa(n.usual)) {
		n.listens = append(n.listens, n.usual)
	}
}

// servesAtLocalhost reports whether a port of the container's loopback is a neighbour's.
func (im *importer) servesAtLocalhost(port int) bool {
	return slices.ContainsFunc(im.neighbours, func(n *neighbour) bool {
		return n.published[port] != 0 || n.localhost && (slices.Contains(n.listens, port) || len(n.listens) == 0 && n.usual == port)
	})
}
