package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A checker checks one Plan against one policy file.
type checker struct {
	*layer
	spec    *spec.Spec
	plan    *plan.Plan
	demands access.Demands
	home    string
	diags   diag.List
}

// Check reports each way in which the Plan of s, as it is now, exceeds the policy.
// target is the one that it is about to be lowered for, if that is known.
func (p Policy) Check(ctx context.Context, s *spec.Spec, home string, target plan.Target) (diag.List, error) {
	var diags diag.List
	for _, l := range p.layers {
		c := &checker{layer: l, spec: s, plan: s.Plan, demands: access.DemandsOf(s.Plan), home: home}
		for _, unknown := range c.demands.Unknown {
			c.refuse(unknown.Field, "", "remove it", "no policy can bound %s", unknown.Name)
		}
		for _, rules := range c.demands.Egress {
			c.hosts(rules)
		}
		c.repositories()
		c.signing()
		c.images()
		c.packages()
		c.targets(target)
		c.mounts()
		c.secrets()
		c.oneOffVariables()
		c.waivers()
		c.requiredLimits()
		c.services()
		c.containers()
		if err := c.constraints(ctx, target); err != nil {
			return nil, err
		}
		diags = append(diags, c.diags...)
	}
	return diags, nil
}

// refuse reports a field of the spec, and the field of the policy that forbids it.
func (c *checker) refuse(f, bound diag.Field, hint, format string, args ...any) {
	d := c.plan.Source.AtLabel(f, fmt.Sprintf(format, args...), hint+", or ask whoever keeps the policy")
	if bound != "" {
		d.Notes = []diag.Note{{Pos: c.src.Place(bound).Label, Message: fmt.Sprintf("the policy sets %s here", bound)}}
	}
	c.diags = append(c.diags, d)
}

func (c *checker) hosts(rules egress.Rules) {
	for _, r := range rules {
		reaches := func(d egress.Pattern) bool {
			return reach.Overlap(d, r.Host) || r.Address.IsValid() && d == egress.Pattern(r.Address.String())
		}
		if i := slices.IndexFunc(c.denied, reaches); i >= 0 {
			c.refuse(r.Field, diag.Field("denyHosts").Index(i), "remove or narrow the rule",
				"the policy denies %s, which the rule for %s reaches", c.denied[i], r.Host)
		}
	}
	if c.Egress == nil {
		return
	}
	for _, g := range reach.Gains(c.egress, rules) {
		over := g.Rule
		over.Host = g.Host
		over.Ports = g.Ports
		over.Requests = g.Requests
		over.MaxUpload = 0
		example := ""
		bound := diag.Field("egress")
		if g.Example != nil {
			example = fmt.Sprintf(", as in %v", g.Example)
			if near := c.egress.ForHost(g.Example.Host); len(near) > 0 {
				bound = near[0].Field
			}
		}
		c.refuse(g.Rule.Field, bound, "remove or narrow the rule",
			"the policy does not allow a sandbox to %s%s", grant.OfRule(over).Text, example)
	}
	for _, limit := range reach.Unbounded(c.egress, rules) {
		i := slices.IndexFunc(rules, func(r egress.Rule) bool { return reach.Overlap(limit.Host, r.Host) })
		c.refuse(rules[i].Field, limit.Field.Key("maxUpload"), "set such a maxUpload on one rule that spans those hosts",
			"the policy allows at most %v to be sent to %s", plan.Bytes(limit.MaxUpload), limit.Host)
	}
}

func orList[S ~string](allowed []S) string {
	return cmp.Or(text.Join(allowed, "or"), "those that it lists, which are none")
}

func (c *checker) targets(chosen plan.Target) {
	if c.Targets == nil {
		return
	}
	for i, t := range withTarget(c.demands.Targets, chosen) {
		if !slices.Contains(c.Targets, t) {
			c.refuse(diag.Field("targets").Index(i), "targets", "use "+orList(c.Targets),
				"the policy does not allow target %s", t)
		}
	}
}

func withTarget(listed []plan.Target, chosen plan.Target) []plan.Target {
	if chosen == "" || slices.Contains(listed, chosen) {
		return listed
	}
	return append(slices.Clone(listed), chosen)
}

func (c *checker) mounts() {
	for _, m := range c.demands.Mounts {
		c.hostPath(m.Field.Key("source"), m.Source, m.Mode)
	}
	for _, file := range c.demands.Included {
		c.hostPath(file.Field, file.Name, plan.ReadOnly)
	}
}

// hostPath checks a file or directory of the host. The narrowest of the policy's directories that holds it decides.
func (c *checker) hostPath(f diag.Field, path string, mode plan.Mode) {
	if c.Mounts == nil {
		return
	}
	source := c.spec.HostPath(path, c.home)
	nearest := ""
	entry := ""
	for _, name := range slices.Sorted(maps.Keys(c.Mounts)) {
		dir := c.spec.HostPath(name, c.home)
		if !filepath.IsAbs(name) && !strings.HasPrefix(name, "~/") {
			dir = spec.Spelled(name, c.spec.Workspace, c.home) // a symlink there is the repository's, not the administrator's
		}
		// Only the policy's own spelling allows, while any other name for a directory is enough to refuse.
		if fsutil.Within(source, dir) {
			if len(dir) > len(nearest) {
				nearest = dir
				entry = name
			}
		} else if fsutil.Intersect(dir, source) && mode == plan.ReadWrite && c.Mounts[name] != plan.ReadWrite {
			nearest = dir
			entry = name
			break
		}
	}
	switch {
	case nearest == "":
		c.refuse(f, "mounts", "use a path within "+orList(slices.Sorted(maps.Keys(c.Mounts))),
			"the policy does not allow a sandbox to %s %s", grant.Verb(mode), source)
	case mode == plan.ReadWrite && c.Mounts[entry] != plan.ReadWrite:
		c.refuse(f, diag.Field("mounts").Key(entry), `use mode: "ro"`,
			"the policy does not allow a sandbox to write to %s", source)
	}
}

func (c *checker) secrets() {
	for _, s := range c.demands.Secrets {
		// Another name for the same variable is the same secret, whether the spec or config.cue gives it.
		source, _ := c.spec.Source(s)
		names := []string{s.Name, cmp.Or(source.Env, s.Name)}
		named := func(pattern string) bool {
			return slices.ContainsFunc(slices.Concat(names, cloudNames(s)), func(name string) bool { return matchName(pattern, name) })
		}
		for _, name := range slices.Compact(slices.Clone(names)) {
			allows := func(pattern string) bool { return matchName(pattern, name) }
			if c.Secrets.Names != nil && !slices.ContainsFunc(c.Secrets.Names, allows) {
				c.refuse(s.Field, "secrets.names", "remove it", "the policy does not allow the secret %s", name)
			}
		}
		mustBroker := func(bound diag.Field) {
			c.refuse(s.Field, bound, fmt.Sprintf(`write  %s: broker: hosts: ["api.example.org"]`, s.Name),
				"the policy requires %s to be brokered", names[1])
		}
		if i := slices.IndexFunc(c.Secrets.Brokered, named); i >= 0 && s.Broker == nil {
			mustBroker(diag.Field("secrets.brokered").Index(i))
		}
		for _, pattern := range slices.Sorted(maps.Keys(c.secretHosts)) {
			bound := diag.Field("secrets.hosts").Key(pattern)
			allowed := c.secretHosts[pattern]
			if named(pattern) && s.Broker == nil {
				mustBroker(bound)
			}
			for i, host := range s.Broker {
				if named(pattern) && !slices.ContainsFunc(allowed, func(p egress.Pattern) bool { return p.Covers(host) }) {
					c.refuse(s.Field.Key("broker").Key("hosts").Index(i), bound, "use "+orList(allowed),
						"the policy does not allow %s to be sent to %s", names[1], host)
				}
			}
		}
		if s.From.File != "" {
			c.hostPath(s.Field.Key("from"), s.From.File, plan.ReadOnly)
		}
	}
}

// oneOffVariables refuses to hand over, as a variable of one run, a secret that must be brokered.
func (c *checker) oneOffVariables() {
	for _, name := range c.spec.OneOffVariables() {
		named := func(pattern string) bool { return matchName(pattern, name) }
		bound := diag.Field("secrets.brokered")
		if !slices.ContainsFunc(c.Secrets.Brokered, named) {
			bound = "secrets.hosts"
			if !slices.ContainsFunc(slices.Collect(maps.Keys(c.secretHosts)), named) {
				continue
			}
		}
		c.refuse(diag.Field("env").Key(name), bound, "make it a brokered secret", "the policy requires %s to be brokered", name)
	}
}

// matchName matches a name against a pattern in which only "*" is special.
func matchName(pattern, name string) bool {
	ok, _ := regexp.MatchString("^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", name)
	return ok
}

func (c *checker) waivers() {
	for _, w := range c.demands.Waivers {
		if c.Waivers != nil && !w.Requirement.WaivedBy(c.Waivers) {
			c.refuse(w.Field, "waivers", "remove it", "the policy does not allow %s to be waived", w.Requirement)
		}
	}
}

func (c *checker) requiredLimits() {
	for _, f := range plan.AllLimits() {
		field := diag.Field(f)
		bound := diag.Field(f)
		most := c.limits.Value(f)
		if most == 0 {
			i := slices.Index(c.Limits.Required, strings.TrimPrefix(string(f), "limits."))
			if i < 0 {
				continue
			}
			bound = diag.Field("limits.required").Index(i)
		}
		hint := "set it"
		if most > 0 {
			hint += " to at most " + c.limits.Describe(f)
		}
		if value := c.demands.Limits.Value(f); value == 0 {
			c.refuse(field, bound, hint, "the policy requires %s to be set", f)
		} else if most > 0 && value > most {
			c.refuse(field, bound, hint, "%s is %s, which is more than the policy allows", f, c.demands.Limits.Describe(f))
		}
		for _, w := range c.demands.Waivers {
			if f.WaivedBy([]plan.Requirement{w.Requirement}) {
				c.refuse(w.Field, bound, "remove the waiver", "the policy requires %s, so it cannot be waived", f)
			}
		}
	}
}
