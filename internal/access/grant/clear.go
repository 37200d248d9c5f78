package grant

import (
	"net/netip"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/reach"
)

// UnlessTLSOnly ends a sentence about [InClear]. A Plan does not say which secrets are logins or are bound by a policy.
const UnlessTLSOnly = "unless it is a login or a policy binds it to hosts"

// InClear returns the addresses and ports to which the sandbox can have a brokered secret sent in plain HTTP.
// They are those that the rules give its hosts on the host's loopback.
func InClear(s plan.Secret, rules egress.Rules) []string {
	var places []string
	for _, r := range rules {
		isItsHost := func(host egress.Pattern) bool { return reach.Overlap(host, r.Host) }
		if !r.Address.IsLoopback() || !slices.ContainsFunc(s.Broker, isItsHost) {
			continue
		}
		for _, port := range r.Ports {
			places = append(places, netip.AddrPortFrom(r.Address, port).String())
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}
