package access

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// service returns the sandbox of the service with that name. One that is absent has no access.
func (s Summary) service(name string) (sandbox Summary, found bool) {
	i := slices.IndexFunc(s.Services, func(service Service) bool { return service.Name == name })
	if i < 0 {
		return Summary{}, false
	}
	return s.Services[i].Sandbox, true
}

// services compares which services there are, what runs in each, and its limits.
func (c *comparison) services() {
	for _, s := range c.now.Services {
		before, existed := c.before.service(s.Name)
		if !existed {
			c.newService(s)
			continue
		}
		own := &comparison{before: before, now: s.Sandbox, whole: c}
		own.limits()
		own.found = slices.DeleteFunc(own.found, func(f Finding) bool { return own.inherits(f.Field) })
		own.settings()
		c.take(own, Say("in service %s, ", s.Name))
	}
	for _, s := range c.before.Services {
		if _, stays := c.now.service(s.Name); !stays {
			c.addGone(Narrowed, "service", s.field(), Say("service %s is gone", s.Name))
		}
	}
}

// inherits reports whether a service's limit is the run's on both sides, so that its change has been reported.
func (c *comparison) inherits(limit diag.Field) bool {
	f := plan.Requirement(limit)
	return c.before.Limits.Value(f) == c.whole.before.Limits.Value(f) && c.now.Limits.Value(f) == c.whole.now.Limits.Value(f)
}

// newService reports a service that the earlier spec lacks. Its grants are reported by themselves.
func (c *comparison) newService(s Service) {
	image := s.Sandbox.Settings[0]
	change, why := c.directionOf(image.Weight, Widened)
	limits := c.before.Limits
	limits.Time = 0
	limits.Tokens = 0
	if change != Widened && limits != (plan.Limits{}) {
		change = Widened
		why = plain(", and does not count towards the agent's limits")
	}
	c.add(change, "service", s.field(), Say("service %s is new: it runs %s", s.Name, image.Values[0]).then(why))
}

func (c *comparison) serviceScopes() {
	c.serviceGrants(func(own *comparison) { own.scope("", own.before.Run, own.now.Run) })
}

func (c *comparison) serviceMounts() { c.serviceGrants((*comparison).mounts) }

// serviceGrants compares a part of each service that the later spec has.
func (c *comparison) serviceGrants(compare func(*comparison)) {
	for _, s := range c.now.Services {
		before, _ := c.before.service(s.Name)
		own := &comparison{before: before, now: s.Sandbox, whole: c}
		compare(own)
		c.take(own, Say("in service %s, which the agent can reach, ", s.Name))
	}
}

// take adds the findings about a service, each after the words that name it.
func (c *comparison) take(own *comparison, where Phrase) {
	for _, f := range own.found {
		f.in(where)
		c.found = append(c.found, f)
	}
}
