// Package reach compares what two sets of egress rules let a sandbox reach.
//
// [Gains] is sound: it reports all that it cannot prove was allowed before. It
// reasons about classes of host that no pattern tells apart, and checks each
// example that it gives against the matcher that the proxy uses.
package reach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// maxWork bounds one comparison to about a second. Past it nothing more is proved.
const maxWork = 100_000_000

// A Reason says in what way a rule allows more.
type Reason int

// The reasons.
const (
	Traffic Reason = iota // it was denied
	Address               // it went to another address
	Private               // it could not go to a private address
)

// A Gain is what one rule allows that the other set did not.
type Gain struct {
	Rule     egress.Rule
	Host     egress.Pattern // the rule's, or the part of it that gains
	Reason   Reason
	Ports    []uint16
	Requests []egress.Request // none for any traffic
	Example  *Example         // nil if the gain could only not be ruled out
}

// anything stands for the traffic of a rule that lists no requests.
const anything egress.Request = ""

// A class is the hosts that one pattern matches and no narrower one does.
type class struct {
	pattern     egress.Pattern
	host        egress.Host // one of them
	before, now egress.Rules
}

type comparison struct {
	classes []class
	work    int
}

func compare(before, now egress.Rules) *comparison {
	patterns := map[egress.Pattern]bool{}
	for _, r := range slices.Concat(before, now) {
		patterns[r.Host] = true
	}
	c := &comparison{}
	for _, p := range slices.Sorted(maps.Keys(patterns)) {
		host := member(p, patterns)
		c.classes = append(c.classes, class{p, host, before.ForHost(host), now.ForHost(host)})
	}
	return c
}

// member returns a host that p matches and no narrower pattern does. No wildcard
// covers a top-level domain, so only an exact rule can take the one made for "*".
func member(p egress.Pattern, patterns map[egress.Pattern]bool) egress.Host {
	domain, wild := strings.CutPrefix(string(p), "*")
	if !wild {
		return egress.Host(p)
	}
	domain = cmp.Or(domain, ".example")
	name := "any" + domain
	for i := 2; patterns[egress.Pattern(name)]; i++ {
		name = fmt.Sprint("any", i, domain)
	}
	return egress.Host(name)
}

// Gains returns what now allows and before does not, in the order of now's rules. It leaves maxUpload to [Unbounded].
func Gains(before, now egress.Rules) []Gain {
	if slices.EqualFunc(before, now, same) {
		return nil
	}
	c := compare(before, now)
	var gains []Gain
	for _, rule := range now {
		var own, narrower []Gain
		for _, class := range c.classes {
			if class.pattern == rule.Host {
				own = c.gains(rule, class)
			} else if rule.Host.Covers(class.pattern) {
				narrower = append(narrower, c.gains(rule, class)...)
			}
		}
		gains = append(append(gains, own...), slices.DeleteFunc(narrower, func(g Gain) bool {
			return slices.ContainsFunc(own, func(o Gain) bool { return o.includes(g) })
		})...)
	}
	return gains
}

func same(a, b egress.Rule) bool {
	return a.Host == b.Host && a.Private == b.Private && a.Address == b.Address &&
		slices.Equal(a.Ports, b.Ports) && slices.Equal(a.Requests, b.Requests)
}

func (g Gain) includes(other Gain) bool {
	broad := egress.Rule{Ports: g.Ports, Requests: g.Requests}
	narrow := egress.Rule{Ports: other.Ports, Requests: other.Requests}
	return g.Reason == other.Reason && broad.Covers(narrow)
}

// gains returns what one rule gains for one class. Ports that gain alike are listed together.
func (c *comparison) gains(rule egress.Rule, class class) (gains []Gain) {
	if slices.EqualFunc(class.before, class.now, same) {
		return nil
	}
	for _, port := range rule.Ports {
		if c.work > maxWork {
			return []Gain{{Rule: rule, Host: rule.Host, Ports: rule.Ports, Requests: rule.Requests}}
		}
		c.work += len(class.before) + len(class.now) + len(rule.Ports)
		before := routingRules(class.before.ForPort(port))
		now := routingRules(class.now.ForPort(port))
		gained := map[Reason][]egress.Request{}
		for _, q := range requests(rule) {
			if reason, ok := c.gain(before, now, rule, q); ok {
				gained[reason] = append(gained[reason], q)
			}
		}
		for _, reason := range slices.Sorted(maps.Keys(gained)) {
			g := Gain{Rule: rule, Host: class.pattern, Reason: reason, Ports: []uint16{port}}
			if !rule.Open() {
				g.Requests = gained[reason]
			}
			i := slices.IndexFunc(gains, func(o Gain) bool { return o.Reason == reason && slices.Equal(o.Requests, g.Requests) })
			if i < 0 {
				i = len(gains)
				gains = append(gains, g)
			} else {
				gains[i].Ports = append(gains[i].Ports, port)
			}
			if gains[i].Example == nil {
				gains[i].Example = c.example(before, now, class.host, port, gained[reason])
			}
		}
	}
	return gains
}

// routingRules returns those of the rules for one host and port from which the proxy takes a route.
func routingRules(p egress.Rules) egress.Rules {
	if p.NeedsRequests() {
		return p
	}
	return p.Open()
}

func requests(r egress.Rule) []egress.Request {
	if r.Open() {
		return []egress.Request{anything}
	}
	return r.Requests
}

// gain judges the traffic q of a rule. Both policies are for one host and port, most specific rule first.
func (c *comparison) gain(before, now egress.Rules, rule egress.Rule, q egress.Request) (Reason, bool) {
	at := slices.IndexFunc(now, func(r egress.Rule) bool { return same(r, rule) })
	if at < 0 {
		return 0, false
	}
	// The first rule that allows a request decides on its address.
	if earlier := now[:at]; c.cover(earlier, q) < 0 {
		last := c.cover(before, q)
		if last < 0 || c.work > maxWork {
			return Traffic, true
		}
		for _, old := range before[:last+1] {
			if old.Address != rule.Address && slices.ContainsFunc(requests(old), func(o egress.Request) bool {
				_, overlaps := c.overlap(o, q)
				return overlaps && c.cover(earlier, o) < 0
			}) {
				return Address, true
			}
		}
	}
	// Unless that one fixes the address, any of them can allow a private one.
	fixed := now
	if i := slices.IndexFunc(now, func(r egress.Rule) bool { return !r.Address.IsValid() }); i >= 0 {
		fixed = now[:i]
	}
	if !rule.Private || c.cover(fixed, q) >= 0 {
		return 0, false
	}
	return Private, c.cover(slices.DeleteFunc(slices.Clone(before), func(r egress.Rule) bool { return !r.Private }), q) < 0
}

// cover returns the index of the first rule that allows all of q, or -1.
func (c *comparison) cover(rules egress.Rules, q egress.Request) int {
	return slices.IndexFunc(rules, func(r egress.Rule) bool {
		if _, found := slices.BinarySearch(r.Requests, q); found || r.Open() {
			return true
		}
		for _, broad := range r.Requests {
			if q == anything || !c.spendWork(broad, q) {
				break
			} else if broad.Covers(q) {
				return true
			}
		}
		return false
	})
}

// spendWork counts the work of matching one pattern against another, and reports whether the total is within maxWork.
func (c *comparison) spendWork(a, b egress.Request) bool {
	c.work += 50 + len(a)*(1+len(b)/8)
	return c.work <= maxWork
}

// Unbounded returns the rules of before whose maxUpload now does not keep to:
// no limit of now that is as low spans all of their hosts that now can reach.
func Unbounded(before, now egress.Rules) (lost egress.Rules) {
	if !slices.ContainsFunc(before, func(r egress.Rule) bool { return r.MaxUpload > 0 }) {
		return nil
	}
	classes := compare(before, now).classes
	for _, limit := range before {
		if limit.MaxUpload == 0 {
			continue
		}
		var reached []class
		for _, c := range classes {
			if len(c.now) > 0 && limit.Host.Covers(c.pattern) {
				reached = append(reached, c)
			}
		}
		keepsLimit := func(r egress.Rule) bool {
			escapes := func(c class) bool { return !r.Host.Matches(c.host) }
			return r.MaxUpload > 0 && r.MaxUpload <= limit.MaxUpload && !slices.ContainsFunc(reached, escapes)
		}
		if len(reached) > 0 && !slices.ContainsFunc(reached[0].now, keepsLimit) {
			lost = append(lost, limit)
		}
	}
	return lost
}
