package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/access/reach"
)

// scope compares the egress and secrets of one phase, which during names.
func (c *comparison) scope(during string, before, now Scope) {
	first := len(c.found)
	c.egress(before.Egress, now.Egress)
	c.cloudRules(before.Egress, now.Egress)
	c.loginRules(before, now)
	c.uploads(before.Egress, now.Egress)
	c.secrets(before.Secrets, now.Secrets)
	for i := first; i < len(c.found); i++ {
		c.found[i].in(plain(during))
	}
}

func (c *comparison) egress(before, now egress.Rules) {
	for _, g := range reach.Gains(before, now) {
		var text Phrase
		switch {
		case g.Reason == reach.Traffic:
			text = plain(" now accepts ").then(traffic(g), route(g.Rule))
		case g.Reason == reach.Private:
			text = plain(" can now be at a private address, for ").then(traffic(g))
		case g.Rule.Address.IsValid():
			text = Say(" is now at %s, for ", g.Rule.Address.String()).then(traffic(g))
		default:
			text = plain(" is no longer held to a fixed address, for ").then(traffic(g))
		}
		finding := c.add(Widened, "egress", g.Rule.Field, hosts(g.Host).then(text, origin(g.Rule)))
		finding.Example = g.Example
		finding.part = grant.PartOfRule(g.Rule, c.now.agent)
	}
	// Only what an example shows is called narrower. A change of address has been called wider.
	for _, g := range reach.Gains(now, before) {
		if g.Example == nil || g.Reason == reach.Address {
			continue
		}
		text := plain(" no longer accepts ")
		if g.Reason == reach.Private {
			text = plain(" can no longer be at a private address, for ")
		} else if left := keepsSome(now, g); left && g.Requests == nil {
			text = plain(" is now restricted, where it accepted ")
		} else if left {
			text = plain(" no longer accepts all of ")
		}
		finding := c.addGone(Narrowed, "egress", g.Rule.Field, hosts(g.Host).then(text, traffic(g), origin(g.Rule)))
		finding.part = grant.PartOfRule(g.Rule, c.before.agent)
	}
}

// keepsSome reports whether a rule of now evidently keeps some of what g says is lost.
func keepsSome(now egress.Rules, g reach.Gain) bool {
	return slices.ContainsFunc(now.ForPort(g.Ports[0]), func(r egress.Rule) bool {
		if !reach.Overlap(r.Host, g.Host) {
			return false
		}
		return r.Open() || g.Requests == nil || slices.ContainsFunc(r.Requests[:min(len(r.Requests), 100)], g.Requests[0].Covers)
	})
}

func hosts(p egress.Pattern) Phrase {
	if p == egress.Any {
		return plain("any public host")
	}
	return Say("%s", p)
}

func traffic(g reach.Gain) Phrase {
	text := list(g.Requests)
	if g.Requests == nil {
		text = plain("any traffic")
	}
	if slices.Equal(g.Ports, []uint16{egress.HTTPSPort}) {
		return text
	}
	return text.then(plain(" on port " + egress.Rule{Ports: g.Ports}.PortList()))
}

func route(r egress.Rule) Phrase {
	if r.Address.IsValid() {
		return Say(", at %s", r.Address.String())
	}
	if r.Private {
		return plain(", even at a private address")
	}
	return Phrase{}
}

func origin(r egress.Rule) Phrase {
	if r.Preset == "" {
		return Phrase{}
	}
	if agent, ok := strings.CutPrefix(r.Preset, egress.AgentPreset); ok {
		return Say(" (agent %s)", agent)
	}
	if field, ok := strings.CutPrefix(r.Preset, egress.CloudPreset); ok {
		return Say(" (%s)", field)
	}
	return Say(" (preset %s)", r.Preset)
}

func (c *comparison) uploads(before, now egress.Rules) {
	for _, r := range reach.Unbounded(before, now) {
		text := plain(fmt.Sprintf(" can now be sent more than %v in a run", plan.Bytes(r.MaxUpload)))
		c.addGone(Widened, "egress", r.Field, hosts(r.Host).then(text))
	}
	for _, r := range reach.Unbounded(now, before) {
		text := plain(fmt.Sprintf(" can now be sent at most %v in a run", plan.Bytes(r.MaxUpload)))
		c.add(Narrowed, "egress", r.Field, hosts(r.Host).then(text))
	}
}

func (c *comparison) secrets(before, now []plan.Secret) {
	named := func(all []plan.Secret, name string) int {
		return slices.IndexFunc(all, func(s plan.Secret) bool { return s.Name == name })
	}
	for _, s := range now {
		if i := named(before, s.Name); i >= 0 {
			c.secret(before[i], s)
			continue
		}
		text := Say("%s", s.Name)
		if s.From.Env != s.Name {
			text = text.then(plain(", from "), source(s.From), plain(","))
		}
		switch {
		case s.Cloud == plan.AWS:
			text = text.then(plain(" can now sign for "), list(s.Services), plain(" in "), list(s.Regions), plain(", at "), list(s.Broker))
		case s.Broker != nil:
			text = text.then(plain(" can now be sent to "), list(s.Broker))
		default:
			text = text.then(plain(" can now be read, in "), deliveryOf(s))
		}
		c.add(Widened, "secret", s.Field, text).part = grant.PartOfSecret(s, c.now.agent, c.now.Run.Egress)
	}
	for _, s := range before {
		if named(now, s.Name) < 0 {
			c.addGone(Narrowed, "secret", s.Field, Say("%s is no longer granted", s.Name)).part = grant.PartOfSecret(s, c.before.agent, nil)
		}
	}
}

func (c *comparison) secret(was, is plan.Secret) {
	note := func(change Change, text ...Phrase) {
		c.add(change, "secret", is.Field, Say("%s", is.Name).then(text...))
	}
	if digest(was.From) != digest(is.From) {
		note(Widened, plain(" now comes from "), source(is.From), plain(", not "), source(was.From))
	}
	switch {
	case was.Broker != nil && is.Broker == nil:
		note(Widened, plain(" is no longer brokered: it can now be read, in "), deliveryOf(is))
	case was.Broker == nil && is.Broker != nil:
		note(Narrowed, plain(" can no longer be read, only sent to "), list(is.Broker))
	case is.Broker != nil:
		if more := uncovered(is.Broker, was.Broker); len(more) > 0 {
			note(Widened, plain(" can now be sent to "), list(more))
		}
		if fewer := uncovered(was.Broker, is.Broker); len(fewer) > 0 {
			note(Narrowed, plain(" can no longer be sent to "), list(fewer))
		}
	case was.Env != is.Env || was.File != is.File:
		note(Changed, plain(" is now in "), deliveryOf(is))
	}
	c.signing(was, is)
	if was.Prefix != is.Prefix { // the placeholder is no secret, however it starts
		note(Changed, Say(" now has a placeholder that starts with %s, not %s", is.Prefix, was.Prefix))
	}
	if is.Optional && !was.Optional {
		note(Changed, plain(" is now optional"))
	} else if was.Optional && !is.Optional {
		note(Changed, plain(" is now required"))
	}
}

func uncovered(some, all []egress.Pattern) []egress.Pattern {
	return slices.DeleteFunc(missing(some, all), func(p egress.Pattern) bool {
		return slices.ContainsFunc(all, func(broad egress.Pattern) bool { return broad.Covers(p) })
	})
}

func source(s plan.SecretSource) Phrase {
	switch {
	case s.Profile != "":
		return Say("the AWS profile %s", s.Profile)
	case s.Cloud == plan.AWS:
		return plain("the user's current AWS profile")
	case s.Cloud == plan.Google:
		return plain("the user's Application Default Credentials")
	case s.Variable != "":
		return Say("the env file %s", s.File)
	case s.File != "":
		return Say("the file %s", s.File)
	case len(s.Command) > 0:
		return Say("the command %s", s.Command[0])
	}
	return Say("the variable %s", s.Env)
}

func deliveryOf(s plan.Secret) Phrase {
	switch {
	case s.Env && s.InFile():
		return Say("a variable and the file %s", s.File)
	case s.Env:
		return plain("a variable")
	}
	return Say("the file %s", s.File)
}
