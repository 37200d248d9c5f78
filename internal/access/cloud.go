package access

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/reach"
)

// signing compares the services and regions for which a secret signs.
func (c *comparison) signing(was, is plan.Secret) {
	note := func(change Change, words string, names []string) {
		if len(names) > 0 {
			c.add(change, "secret", is.Field, Say("%s", is.Name).then(plain(words), list(names)))
		}
	}
	note(Widened, " can now sign for ", missing(is.Services, was.Services))
	note(Widened, " can now sign in ", missing(is.Regions, was.Regions))
	note(Narrowed, " can no longer sign for ", missing(was.Services, is.Services))
	note(Narrowed, " can no longer sign in ", missing(was.Regions, is.Regions))
	if was.Cloud != is.Cloud {
		c.add(Widened, "secret", is.Field, Say("%s is now another kind of credential", is.Name))
	}
}

// cloudRules finds traffic that only a cloud's rule allowed, and that another rule now does. It no longer needs that cloud's login.
func (c *comparison) cloudRules(before, now egress.Rules) {
	ordinary := func(rules egress.Rules) egress.Rules {
		return slices.DeleteFunc(slices.Clone(rules), func(r egress.Rule) bool { return strings.HasPrefix(r.Preset, egress.CloudPreset) })
	}
	if len(ordinary(before)) == len(before) {
		return
	}
	reported := reach.Gains(before, now)
	for _, g := range reach.Gains(ordinary(before), ordinary(now)) {
		if !slices.ContainsFunc(reported, func(other reach.Gain) bool { return other.Rule.Field == g.Rule.Field }) {
			c.add(Widened, "egress", g.Rule.Field, hosts(g.Host).then(plain(" now accepts "), traffic(g), plain(" with any credential or none")))
		}
	}
}

// loginRules finds requests that a wider rule allowed without a cloud's login, and that can now have it.
func (c *comparison) loginRules(before, now Scope) {
	getsLogin := func(hosts egress.Pattern) bool {
		return slices.ContainsFunc(now.Secrets, func(s plan.Secret) bool {
			return s.Cloud != "" && slices.ContainsFunc(s.Broker, func(p egress.Pattern) bool { return reach.Overlap(p, hosts) })
		})
	}
	if !getsLogin(egress.Any) {
		return
	}
	reported := reach.Gains(before.Egress, now.Egress)
	for _, g := range reach.Gains(before.Egress.ForCloudLogin(), now.Egress.ForCloudLogin()) {
		isReported := slices.ContainsFunc(reported, func(other reach.Gain) bool { return other.Rule.Field == g.Rule.Field })
		if getsLogin(g.Host) && !isReported {
			c.add(Widened, "egress", g.Rule.Field, hosts(g.Host).then(plain(" now accepts "), traffic(g), plain(" with the cloud's login"), origin(g.Rule)))
		}
	}
}
