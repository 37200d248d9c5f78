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

// An inspection holds one Plan to one policy file.
type inspection struct {
	*layer
	spec  *spec.Spec
	plan  *plan.Plan
	asked access.Demands
	home  string
	diags diag.List
}

// Check reports each way in which the Plan of s, as it is now, passes the ceiling.
// target is the one that it is about to be lowered for, if that is known.
func (p Policy) Check(ctx context.Context, s *spec.Spec, home string, target plan.Target) (diag.List, error) {
	var diags diag.List
	for _, l := range p.layers {
		in := &inspection{layer: l, spec: s, plan: s.Plan, asked: access.DemandsOf(s.Plan), home: home}
		for _, unknown := range in.asked.Unknown {
			in.refuse(unknown.Field, "", "remove it", "no policy can bound %s", unknown.Name)
		}
		for _, rules := range in.asked.Egress {
			in.hosts(rules)
		}
		in.images()
		in.packages()
		in.targets(target)
		in.mounts()
		in.secrets()
		in.waivers()
		in.requiredLimits()
		if err := in.constraints(ctx, target); err != nil {
			return nil, err
		}
		diags = append(diags, in.diags...)
	}
	return diags, nil
}

// refuse reports a field of the spec, and the field of the policy that forbids it.
func (in *inspection) refuse(f, bound diag.Field, hint, format string, args ...any) {
	d := in.plan.Source.AtLabel(f, fmt.Sprintf(format, args...), hint+", or ask whoever keeps the policy")
	if bound != "" {
		d.Notes = []diag.Note{{Pos: in.src.Place(bound).Label, Message: fmt.Sprintf("the policy sets %s here", bound)}}
	}
	in.diags = append(in.diags, d)
}

func (in *inspection) hosts(rules egress.Rules) {
	for _, r := range rules {
		if i := slices.IndexFunc(in.denied, func(d egress.Pattern) bool {
			return reach.Overlap(d, r.Host) || r.Address.IsValid() && d == egress.Pattern(r.Address.String())
		}); i >= 0 {
			in.refuse(r.Field, diag.Field("denyHosts").Index(i), "remove or narrow the rule", "the policy denies %s, which the rule for %s reaches", in.denied[i], r.Host)
		}
	}
	if in.Egress == nil {
		return
	}
	for _, g := range reach.Gains(in.egress, rules) {
		over := g.Rule
		over.Host, over.Ports, over.Requests, over.MaxUpload = g.Host, g.Ports, g.Requests, 0
		example, bound := "", diag.Field("egress")
		if g.Example != nil {
			example = fmt.Sprintf(", as in %v", g.Example)
			if near := in.egress.ForHost(g.Example.Host); len(near) > 0 {
				bound = near[0].Field
			}
		}
		in.refuse(g.Rule.Field, bound, "remove or narrow the rule", "the policy does not allow a sandbox to %s%s", grant.OfRule(over).Text, example)
	}
	for _, limit := range reach.Unbounded(in.egress, rules) {
		i := slices.IndexFunc(rules, func(r egress.Rule) bool { return reach.Overlap(limit.Host, r.Host) })
		in.refuse(rules[i].Field, limit.Field.Key("maxUpload"), "set such a maxUpload on one rule that spans those hosts", "the policy allows at most %v to be sent to %s", plan.Bytes(limit.MaxUpload), limit.Host)
	}
}

func oneOf[S ~string](allowed []S) string {
	return cmp.Or(text.Join(allowed, "or"), "those that it lists, which are none")
}

func (in *inspection) targets(chosen plan.Target) {
	if in.Targets == nil {
		return
	}
	for i, t := range withTarget(in.asked.Targets, chosen) {
		if !slices.Contains(in.Targets, t) {
			in.refuse(diag.Field("targets").Index(i), "targets", "use "+oneOf(in.Targets), "the policy does not allow target %s", t)
		}
	}
}

func withTarget(listed []plan.Target, chosen plan.Target) []plan.Target {
	if chosen == "" || slices.Contains(listed, chosen) {
		return listed
	}
	return append(slices.Clone(listed), chosen)
}

func (in *inspection) mounts() {
	for _, m := range in.asked.Mounts {
		in.hostPath(m.Field.Key("source"), m.Source, m.Mode)
	}
}

// hostPath checks a file or directory of the host. The narrowest of the policy's directories that holds it decides.
func (in *inspection) hostPath(f diag.Field, path string, mode plan.Mode) {
	if in.Mounts == nil {
		return
	}
	source, nearest, entry := in.spec.HostPath(path, in.home), "", ""
	for _, name := range slices.Sorted(maps.Keys(in.Mounts)) {
		dir := in.spec.HostPath(name, in.home)
		if !filepath.IsAbs(name) && !strings.HasPrefix(name, "~/") {
			dir = spec.Spelled(name, in.spec.Workspace, in.home) // a symlink there is the repository's, not the administrator's
		}
		// Only the policy's own spelling allows, while any other name for a directory is enough to refuse.
		if fsutil.Within(source, dir) {
			if len(dir) > len(nearest) {
				nearest, entry = dir, name
			}
		} else if fsutil.Intersect(dir, source) && mode == plan.ReadWrite && in.Mounts[name] != plan.ReadWrite {
			nearest, entry = dir, name
			break
		}
	}
	switch {
	case nearest == "":
		in.refuse(f, "mounts", "use a path within "+oneOf(slices.Sorted(maps.Keys(in.Mounts))), "the policy does not allow a sandbox to %s %s", grant.Verb(mode), source)
	case mode == plan.ReadWrite && in.Mounts[entry] != plan.ReadWrite:
		in.refuse(f, diag.Field("mounts").Key(entry), `use mode: "ro"`, "the policy does not allow a sandbox to write to %s", source)
	}
}

func (in *inspection) secrets() {
	for _, s := range in.asked.Secrets {
		// Another name for the same variable is the same secret, whether the spec or config.cue gives it.
		source, _ := in.spec.Source(s)
		names := []string{s.Name, cmp.Or(source.Env, s.Name)}
		named := func(pattern string) bool { return matchName(pattern, names[0]) || matchName(pattern, names[1]) }
		for _, name := range slices.Compact(slices.Clone(names)) {
			if in.Secrets.Names != nil && !slices.ContainsFunc(in.Secrets.Names, func(p string) bool { return matchName(p, name) }) {
				in.refuse(s.Field, "secrets.names", "remove it", "the policy does not allow the secret %s", name)
			}
		}
		mustBroker := func(bound diag.Field) {
			in.refuse(s.Field, bound, fmt.Sprintf(`write  %s: broker: hosts: ["api.example.org"]`, s.Name), "the policy requires %s to be brokered", names[1])
		}
		if i := slices.IndexFunc(in.Secrets.Brokered, named); i >= 0 && s.Broker == nil {
			mustBroker(diag.Field("secrets.brokered").Index(i))
		}
		for _, pattern := range slices.Sorted(maps.Keys(in.secretHosts)) {
			bound, allowed := diag.Field("secrets.hosts").Key(pattern), in.secretHosts[pattern]
			if named(pattern) && s.Broker == nil {
				mustBroker(bound)
			}
			for i, host := range s.Broker {
				if named(pattern) && !slices.ContainsFunc(allowed, func(p egress.Pattern) bool { return p.Covers(host) }) {
					in.refuse(s.Field.Key("broker").Key("hosts").Index(i), bound, "use "+oneOf(allowed), "the policy does not allow %s to be sent to %s", names[1], host)
				}
			}
		}
		if s.From.File != "" {
			in.hostPath(s.Field.Key("from"), s.From.File, plan.ReadOnly)
		}
	}
}

// matchName matches a name against a pattern in which only "*" is special.
func matchName(pattern, name string) bool {
	ok, _ := regexp.MatchString("^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", name)
	return ok
}

func (in *inspection) waivers() {
	for _, w := range in.asked.Waivers {
		if in.Waivers != nil && !w.Requirement.WaivedBy(in.Waivers) {
			in.refuse(w.Field, "waivers", "remove it", "the policy does not allow %s to be waived", w.Requirement)
		}
	}
}

func (in *inspection) requiredLimits() {
	for _, f := range plan.AllLimits() {
		field, bound, most := diag.Field(f), diag.Field(f), in.limits.Value(f)
		if most == 0 {
			i := slices.Index(in.Limits.Required, strings.TrimPrefix(string(f), "limits."))
			if i < 0 {
				continue
			}
			bound = diag.Field("limits.required").Index(i)
		}
		hint := "set it"
		if most > 0 {
			hint += " to at most " + in.limits.Describe(f)
		}
		if value := in.asked.Limits.Value(f); value == 0 {
			in.refuse(field, bound, hint, "the policy requires %s to be set", f)
		} else if most > 0 && value > most {
			in.refuse(field, bound, hint, "%s is %s, which is more than the policy allows", f, in.asked.Limits.Describe(f))
		}
		for _, w := range in.asked.Waivers {
			if f.WaivedBy([]plan.Requirement{w.Requirement}) {
				in.refuse(w.Field, bound, "remove the waiver", "the policy requires %s, so it cannot be waived", f)
			}
		}
	}
}
