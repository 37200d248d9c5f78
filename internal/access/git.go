package access

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/text"
)

func gitGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	add := func(all plan.GitGrants, only string) {
		for _, g := range all {
			words := fmt.Sprintf("fetch %s with your git credentials", g.Repositories)
			if len(g.Push) > 0 {
				words += ", and push to " + text.Join(g.Push, "and")
			}
			grants = append(grants, grant.Grant{Kind: "git", Text: words + only, Field: g.Field})
		}
	}
	add(p.Git, "")
	add(p.Prepare.Git, ", in prepare only")
	return grants
}

// GitGains returns what now allows and before does not: the grants of which not all can be fetched,
// and, with only those branches, the grants that can push to more.
func GitGains(before, now plan.GitGrants) (fetched, pushed plan.GitGrants) {
	for _, g := range now {
		had := before.For(g.Repositories)
		if len(had) == 0 {
			fetched = append(fetched, g)
		}
		g.Push = slices.DeleteFunc(slices.Clone(g.Push), func(b egress.Branches) bool { return had.MayPush(b) })
		if len(g.Push) > 0 {
			pushed = append(pushed, g)
		}
	}
	return fetched, pushed
}

func (c *comparison) git() {
	c.gitOf(Phrase{}, c.before.Run.Git, c.now.Run.Git)
	c.gitOf(plain("in prepare, "), c.before.Prepare.Git, c.now.Prepare.Git)
	c.gitUploads(Phrase{}, c.before.Run.Egress, c.now.Run.Egress, c.now.Run.Git)
	c.gitUploads(plain("in prepare, "), c.before.Prepare.Egress, c.now.Prepare.Egress, c.now.Prepare.Git)
}

// GitUnbounded returns the rules of before whose maxUpload now does not keep to, only because git reaches their hosts without a rule.
func GitUnbounded(before, now egress.Rules, grants plan.GitGrants) egress.Rules {
	reached := slices.Clone(now)
	for _, g := range grants {
		host, port := g.Repositories.Server()
		reached = append(reached, egress.Rule{Host: egress.Pattern(host), Ports: []uint16{port}})
	}
	byRules := reach.Unbounded(before, now)
	return slices.DeleteFunc(reach.Unbounded(before, reached), func(r egress.Rule) bool {
		return slices.ContainsFunc(byRules, func(other egress.Rule) bool { return other.Host == r.Host })
	})
}

func (c *comparison) gitUploads(during Phrase, before, now egress.Rules, grants plan.GitGrants) {
	for _, r := range GitUnbounded(before, now, grants) {
		words := plain(fmt.Sprintf(" can now be sent more than %v in a run, by git", plan.Bytes(r.MaxUpload)))
		c.addGone(Widened, "git", r.Field, during.then(hosts(r.Host), words))
	}
}

func (c *comparison) gitOf(during Phrase, before, now plan.GitGrants) {
	fetched, pushed := GitGains(before, now)
	for _, g := range fetched {
		c.add(Widened, "git", g.Field, during.then(Say("%s can now be fetched, with the credentials of whoever runs this", g.Repositories)))
	}
	for _, g := range pushed {
		c.add(Widened, "git", g.Field.Key("push"), during.then(list(g.Push), Say(" of %s can now be pushed to", g.Repositories)))
	}
	fetched, pushed = GitGains(now, before)
	for _, g := range fetched {
		c.addGone(Narrowed, "git", g.Field, during.then(Say("%s is no longer granted", g.Repositories)))
	}
	for _, g := range pushed {
		c.addGone(Narrowed, "git", g.Field.Key("push"), during.then(plain("a push to "), list(g.Push), Say(" of %s is no longer granted", g.Repositories)))
	}
}
