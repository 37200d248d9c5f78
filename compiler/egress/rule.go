package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
)

// HTTPSPort is the port of a rule that names none.
const HTTPSPort = 443

// A Rule allows connections, or only some HTTP requests, to the hosts of a pattern.
type Rule struct {
	Host      Pattern    `json:"host"`
	Ports     []uint16   `json:"ports"`
	Private   bool       `json:"private,omitempty"`   // the name may resolve to a private address
	Address   netip.Addr `json:"address,omitzero"`    // dialled in place of resolving the name
	Requests  []Request  `json:"requests,omitempty"`  // if empty, any traffic is allowed
	MaxUpload int64      `json:"maxUpload,omitempty"` // bytes in a run, to all the pattern's hosts, by any rule
	Preset    string     `json:"preset,omitempty"`    // the preset that the rule comes from, if any
	Field     diag.Field `json:"-"`
}

// AgentPreset comes before an agent's name in the Preset of its rules.
const AgentPreset = "agent "

// CloudPreset comes before "aws" or "gcloud" in the Preset of that field's rules. They allow only requests with that field's credential.
const CloudPreset = "cloud "

// RedirectPreset comes before a preset's name in the Preset of a rule that the proxy makes for one redirect. No Plan has such a rule.
const RedirectPreset = "redirect "

// FollowsRedirects reports whether r is a package preset's. If its host answers a download with a redirect, that URL may be fetched once.
func (r Rule) FollowsRedirects() bool {
	return r.Preset != "" && r.Preset != "github" && !strings.Contains(r.Preset, " ")
}

// Name says where in the spec r comes from.
func (r Rule) Name() string {
	if preset, ok := strings.CutPrefix(r.Preset, RedirectPreset); ok {
		return "a redirect of " + Rule{Preset: preset}.Name()
	}
	if agent, ok := strings.CutPrefix(r.Preset, AgentPreset); ok {
		return fmt.Sprintf("agent %q", agent)
	}
	if field, ok := strings.CutPrefix(r.Preset, CloudPreset); ok {
		return field
	}
	if r.Preset != "" {
		return fmt.Sprintf("egress.presets %q", r.Preset)
	}
	return string(diag.Field("egress.hosts").Key(string(r.Host)))
}

// Open reports whether r allows any traffic, so that there is no need to look at it.
func (r Rule) Open() bool { return len(r.Requests) == 0 }

// PortList returns the ports as "80, 443".
func (r Rule) PortList() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(r.Ports), "[]"), " ", ", ")
}

// Covers reports whether r evidently allows all that other does.
func (r Rule) Covers(other Rule) bool {
	return r.Host.Covers(other.Host) && r.Address == other.Address && (r.Private || !other.Private) &&
		subset(other.Ports, r.Ports) && (r.Open() || !other.Open() && subset(other.Requests, r.Requests))
}

func subset[T comparable](some, all []T) bool {
	return !slices.ContainsFunc(some, func(v T) bool { return !slices.Contains(all, v) })
}

// Rules is a set of rules. Its methods return the part of it that applies, and never change it.
type Rules []Rule

func (rules Rules) filter(keep func(Rule) bool) Rules {
	var kept Rules
	for _, r := range rules {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// ForHost returns the rules that name h, the most specific first. The other methods keep that order.
func (rules Rules) ForHost(h Host) Rules {
	named := rules.filter(func(r Rule) bool { return r.Host.Matches(h) })
	slices.SortStableFunc(named, func(a, b Rule) int { return cmp.Compare(b.Host.specificity(), a.Host.specificity()) })
	return named
}

// ForPort returns the rules that list a port.
func (rules Rules) ForPort(port uint16) Rules {
	return rules.filter(func(r Rule) bool { return slices.Contains(r.Ports, port) })
}

// Open returns the rules that allow any traffic.
func (rules Rules) Open() Rules { return rules.filter(Rule.Open) }

// ForCloudLogin returns the rules that can grant the use of a cloud's login: those of aws and gcloud, and the agent's for its model.
func (rules Rules) ForCloudLogin() Rules {
	return rules.filter(func(r Rule) bool {
		return strings.HasPrefix(r.Preset, CloudPreset) || strings.HasPrefix(r.Preset, AgentPreset)
	})
}

// ForRequest returns the rules that allow a method on a path that [CleanPath] returned.
func (rules Rules) ForRequest(method, path string) Rules {
	return rules.filter(func(r Rule) bool {
		return r.Open() || slices.ContainsFunc(r.Requests, func(q Request) bool { return q.Matches(method, path) })
	})
}

// Ports returns every port that a rule lists, sorted.
func (rules Rules) Ports() []uint16 {
	var ports []uint16
	for _, r := range rules {
		ports = append(ports, r.Ports...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ports)))
}

// NeedsRequests reports whether the rules for one host and port can only be told apart request by request.
func (rules Rules) NeedsRequests() bool {
	hasOwnRoute := func(r Rule) bool { return !r.Open() && (r.Private || r.Address.IsValid()) }
	return len(rules.Open()) == 0 || slices.ContainsFunc(rules, hasOwnRoute)
}

// A Route says which addresses may be dialled for a host.
type Route struct {
	Address netip.Addr // if valid, the only address that may be dialled
	Private bool       // without an Address, private addresses may be dialled as well as public ones
}

// Route returns the route of the rules that allow some traffic to one host, in the order of [Rules.ForHost].
// The most specific one decides on a fixed address.
func (rules Rules) Route() Route {
	if len(rules) > 0 && rules[0].Address.IsValid() {
		return Route{Address: rules[0].Address}
	}
	return Route{Private: slices.ContainsFunc(rules, func(r Rule) bool { return r.Private })}
}

// Permits reports whether an address of a class may be dialled on a route that has no fixed one.
func (r Route) Permits(c Class) bool { return c == Public || c == Private && r.Private }
