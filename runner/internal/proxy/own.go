package proxy

import (
	"errors"
	"net"
	"net/netip"
	"strings"

	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/audit"
)

// Clients differ in what they make of no_proxy, so some bring the sandbox's own addresses to the proxy.
// Such a connection goes back into the sandbox. It never leaves the run, so it is not logged.

// ownAddress reports whether a host is the sandbox itself. addr is zero for a name, which stands for either loopback.
func ownAddress(host string) (addr netip.Addr, own bool) {
	name := peerName(host)
	if name == inside.Hostname || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return netip.Addr{}, true
	}
	addr, err := netip.ParseAddr(strings.Trim(name, "[]"))
	addr = addr.Unmap()
	return addr, err == nil && (addr.IsLoopback() || addr.IsUnspecified())
}

// isOwn reports whether the exchange is with the sandbox itself, and not with the proxy's own port.
func (x *exchange) isOwn() bool {
	_, own := ownAddress(x.entry.Host)
	proxyPort := netip.MustParseAddrPort(inside.ProxyAddress).Port()
	return own && x.p.DialOwn != nil && x.entry.Method != audit.TCP && x.port != proxyPort
}

// ownServer returns a connection to the sandbox's own server that the exchange is for. If there
// is none it returns nil, and the rules decide, since one of them may name such an address.
func (x *exchange) ownServer() net.Conn {
	if !x.isOwn() {
		return nil
	}
	addr, _ := ownAddress(x.entry.Host)
	server, err := x.p.DialOwn(addr, x.port)
	if err != nil {
		return nil
	}
	return server
}

// explainOwn gives the real cause for a refusal of the sandbox's own address.
func (x *exchange) explainOwn(err error) error {
	if r, denied := errors.AsType[*refusal](err); denied && r.rule == defaultRule && x.isOwn() {
		return &refusal{rule: defaultRule, reason: "that address is the sandbox's own, and nothing listens on that port", passing: true}
	}
	return err
}
