package policy

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret/cloud"
)

// repositories checks the grants of git. They reach a host with a credential, so a policy that bounds either bounds them.
func (c *checker) repositories() {
	for _, g := range c.demands.Git {
		host, _ := g.Repositories.Server()
		if i := slices.IndexFunc(c.denied, func(d egress.Pattern) bool { return d.Matches(host) }); i >= 0 {
			c.refuse(g.Field, diag.Field("denyHosts").Index(i), "remove it", "the policy denies %s, which has %s", c.denied[i], g.Repositories)
		}
	}
	c.gitUploads(c.plan.Egress, c.plan.Git)
	c.gitUploads(c.plan.Prepare.Egress, c.plan.Prepare.Git)
	var bound diag.Field
	switch {
	case c.Git != nil:
		bound = "git"
	case c.Egress != nil:
		bound = "egress"
	case c.Secrets.Names != nil:
		bound = "secrets.names"
	default:
		return
	}
	fetched, pushed := access.GitGains(c.git, c.demands.Git)
	for _, g := range fetched {
		c.refuse(g.Field, bound, "remove or narrow it", "the policy's git does not list %s", g.Repositories)
	}
	for _, g := range pushed {
		c.refuse(g.Field.Key("push"), bound, "remove or narrow it",
			"the policy does not allow a push to %s of %s", text.Join(g.Push, "or"), g.Repositories)
	}
}

// gitUploads holds the repositories of one phase to the policy's maxUpload. rules are that phase's.
func (c *checker) gitUploads(rules egress.Rules, grants plan.GitGrants) {
	for _, limit := range access.GitUnbounded(c.egress, rules, grants) {
		for _, g := range grants {
			if host, _ := g.Repositories.Server(); limit.Host.Matches(host) {
				c.refuse(g.Field, limit.Field.Key("maxUpload"), "set such a maxUpload on one rule of egress that spans those hosts",
					"the policy allows at most %v to be sent to %s", plan.Bytes(limit.MaxUpload), limit.Host)
			}
		}
	}
}

// cloudNames returns the other names by which a policy may bind a cloud's login: that of its field's secret, and the variables that it reads.
func cloudNames(s plan.Secret) []string {
	switch s.Cloud {
	case plan.AWS:
		return append([]string{"AWS"}, cloud.AWSKeyVariables...)
	case plan.Google:
		return []string{"GOOGLE_CLOUD"}
	}
	return nil
}

// signing checks the services and regions of AWS.
func (c *checker) signing() {
	check := func(s plan.Secret, field string, asked, allowed []string) {
		for _, name := range asked {
			if allowed != nil && !slices.Contains(allowed, name) {
				c.refuse(s.Field.Key(field), diag.Field("aws").Key(field), "use "+orList(allowed),
					"the policy does not allow requests to be signed for %s", name)
			}
		}
	}
	for _, s := range c.demands.Secrets {
		check(s, "services", s.Services, c.AWS.Services)
		check(s, "regions", s.Regions, c.AWS.Regions)
	}
}

// gitFields gives grants the shape of a spec's git.
func gitFields(grants plan.GitGrants) object {
	all := object{}
	for _, g := range grants {
		same := slices.DeleteFunc(slices.Clone(grants), func(other plan.GitGrant) bool { return other.Repositories != g.Repositories })
		all[string(g.Repositories)] = object{"push": nonNilList(same.Branches())}
	}
	return all
}

// addCloudFields adds aws and gcloud to a rendered scope that has them. Their hosts are among its egress.
// The agent may have a second login for its model, which the next rendering then shows.
func (r *specRenderer) addCloudFields(scope object, secrets []plan.Secret) {
	for _, kind := range []plan.Cloud{plan.AWS, plan.Google} {
		logins := slices.DeleteFunc(slices.Clone(secrets), func(s plan.Secret) bool { return s.Cloud != kind })
		if len(logins) == 0 {
			continue
		}
		r.more = r.more || r.nth+1 < len(logins)
		s := logins[min(r.nth, len(logins)-1)]
		fields := object{}
		setIfNonZero(fields, "services", s.Services)
		setIfNonZero(fields, "regions", s.Regions)
		setIfNonZero(fields, "profile", s.From.Profile)
		scope[string(s.Cloud)] = fields
	}
}
