// Package answers holds what the user has said about a run's requests: the hosts that they have
// granted to it or taken back, in a [Set], and the requests that wait for them, at a [Desk].
package answers

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
)

// A Set is what the user has granted to one run alone, and what they have taken from it.
//
// The later word holds. Taking a host back drops the grants that it covers, so any such grant that is left came after it.
type Set struct {
	Own    egress.Rules     `json:"own,omitempty"`
	Denied []egress.Pattern `json:"denied,omitempty"`
}

// Deny returns s with a host taken back.
func (s Set) Deny(host egress.Pattern) Set {
	own := slices.DeleteFunc(slices.Clone(s.Own), func(r egress.Rule) bool { return host.Covers(r.Host) })
	denied := slices.DeleteFunc(slices.Clone(s.Denied), host.Covers)
	return Set{Own: own, Denied: append(denied, host)}
}

// Then returns s with what the user has said since.
func (s Set) Then(later Set) Set {
	for _, host := range later.Denied {
		s = s.Deny(host)
	}
	s.Own = slices.Concat(s.Own, later.Own)
	return s
}

// ForHost returns the rules that name a host, of the spec's and of s, and reports whether the host has been taken back.
// If it has, only the later grants of it are left. A preset is no such grant, since the user did not name its hosts.
func (s Set) ForHost(spec egress.Rules, host egress.Host) (rules egress.Rules, denied bool) {
	own := s.Own.ForHost(host)
	for _, pattern := range s.Denied {
		if pattern.Matches(host) {
			denied = true
			own = slices.DeleteFunc(own, func(r egress.Rule) bool { return r.Preset != "" || !pattern.Covers(r.Host) })
		}
	}
	if denied {
		return own, true
	}
	return slices.Concat(spec, own).ForHost(host), false
}

// Pass reports whether the rules of one host allow a request. A port of 0 stands for a look-up, and an empty path for a connection.
func Pass(rules egress.Rules, port uint16, method, path string) bool {
	if port != 0 {
		rules = rules.ForPort(port)
	}
	if path == "" || len(rules.Open()) > 0 {
		return len(rules) > 0
	}
	path, err := egress.CleanPath(path)
	return err == nil && len(rules.ForRequest(method, path)) > 0
}
