package access

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

// AsWritten are the facts with which the host's paths stay as the spec spells them.
var AsWritten = Facts{Path: func(path string) string { return path }}

// Grants describes all that p needs approved.
func Grants(p *plan.Plan, facts Facts) []grant.Grant {
	grants := grantsOf(table, p, facts)
	// What the agent gets of the host's files is read first.
	rank := func(g grant.Grant) int { return slices.Index([]string{"mount"}, g.Kind) }
	slices.SortStableFunc(grants, func(a, b grant.Grant) int { return rank(b) - rank(a) })
	return grants
}

// NeedsApproval reports whether p has any grant.
func NeedsApproval(p *plan.Plan) bool { return len(Grants(p, AsWritten)) > 0 }

// OtherGrants describes the grants of p for which access.md has no section of its own.
func OtherGrants(p *plan.Plan) []grant.Grant {
	return grantsOf(slices.DeleteFunc(slices.Clone(table), func(r row) bool { return r.described }), p, AsWritten)
}

// grantsOf returns the grants of some rows, and one for each value that the whole table lacks.
func grantsOf(rows []row, p *plan.Plan, facts Facts) (grants []grant.Grant) {
	for _, r := range rows {
		if r.grants != nil {
			grants = append(grants, r.grants(p, facts)...)
		}
	}
	for _, s := range unaccounted(p) {
		grants = append(grants, grant.Grant{
			Kind:  s.Kind,
			Text:  fmt.Sprintf("have %s set to %s", s.Name, s.Values[0]),
			Field: s.Field,
		})
	}
	return grants
}

func scopeGrants(scopeOf func(*plan.Plan) grant.Scope) func(*plan.Plan, Facts) []grant.Grant {
	return func(p *plan.Plan, facts Facts) []grant.Grant { return grant.OfScope(scopeOf(p), facts.Path) }
}

func mountGrants(p *plan.Plan, facts Facts) (grants []grant.Grant) {
	for _, m := range p.Mounts {
		text := fmt.Sprintf("%s %q, at %q", grant.Verb(m.Mode), facts.Path(m.Source), m.Path)
		grants = append(grants, grant.Grant{Kind: "mount", Text: text, Field: m.Field})
	}
	return grants
}

func historyGrants(p *plan.Plan, _ Facts) []grant.Grant {
	if !p.Workspace.History {
		return nil
	}
	return []grant.Grant{{Kind: "history", Text: "read every commit of the current branch, and its tags", Field: "workspace.history"}}
}

func branchGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	for i, name := range p.Workspace.Branches {
		grants = append(grants, grant.Grant{
			Kind:  "branch",
			Text:  fmt.Sprintf("read every commit of the branch %q, and its tags", name),
			Field: branchesField.Index(i),
		})
	}
	return grants
}

func portGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	for _, port := range p.Ports {
		grants = append(grants, grant.Grant{
			Kind:  "port",
			Text:  fmt.Sprintf("serve port %d to this machine", port),
			Field: "ports",
		})
	}
	return grants
}

func waiverGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	for _, t := range slices.Sorted(maps.Keys(p.Overrides)) {
		for _, w := range p.Overrides[t].Waive {
			text := fmt.Sprintf("run on %s without %s being enforced", t, w)
			grants = append(grants, grant.Grant{Kind: "waiver", Text: text, Field: grant.WaiverField(t)})
		}
	}
	return grants
}

func buildGrants(p *plan.Plan, _ Facts) []grant.Grant {
	if p.Image.Build == nil {
		return nil
	}
	return []grant.Grant{grant.OfBuild(*p.Image.Build)}
}

func privateGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	for _, private := range p.Private {
		grants = append(grants, grant.OfPrivate(private))
	}
	return grants
}
