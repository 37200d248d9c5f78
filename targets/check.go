package targets

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
)

// Check reports each thing that p asks of a target, and that it cannot give. It needs no lock.
func Check(p *plan.Plan, target Target) diag.List {
	t := artifact.Unseal(target)
	diags := checkSandbox(p, t)
	for _, d := range checkServices(p, t) {
		// What a service shares with the agent's sandbox has been reported.
		if !slices.ContainsFunc(diags, func(other diag.Diagnostic) bool { return other.Pos == d.Pos && other.Message == d.Message }) {
			diags = append(diags, d)
		}
	}
	return diags
}

func checkSandbox(p *plan.Plan, t artifact.Target) diag.List {
	waived := func(f plan.Requirement) bool { return f.WaivedBy(p.Overrides[t.Name].Waive) }
	var diags diag.List
	for _, f := range p.Requirements() {
		if f == plan.RootService && !t.Table[plan.Services].Enforced {
			continue
		}
		if support := t.Table[f]; !support.Enforced && !waived(f) {
			message := fmt.Sprintf("target %s cannot enforce %s: %s", t.Name, f, asClause(support.How))
			diags = append(diags, t.Refusal(p, f, message, "use another target"))
		}
	}
	image := p.ImageFor(t.Name)
	if support := t.Table[plan.HostRoot]; image.Kind == plan.HostImage && !support.Enforced {
		example := cmp.Or(t.Image, "docker.io/library/debian:13")
		message := fmt.Sprintf(`image "host" does not suit target %s: %s`, t.Name, asClause(support.How))
		hint := fmt.Sprintf(`name an image for it, as in  overrides: %s: image: %q`, t.Name, example)
		diags = append(diags, p.Source.AtValue(image.Field, message, hint))
	}
	if image.Kind == plan.HostImage && t.Table[plan.Setup].Enforced && !p.Setup.Idle() && !waived(plan.Setup) {
		diags = append(diags, t.Refusal(p, plan.Setup, `setup cannot add to image "host", which is read-only`, "name an image"))
	}
	if t.Check != nil {
		diags = append(diags, t.Check(p)...)
	}
	if i := slices.Index(p.Targets, t.Name); i >= 0 {
		listed := p.Source.Place(diag.Field("targets").Index(i)).Value
		for j := range diags {
			diags[j].Notes = []diag.Note{{Pos: listed, Message: string(t.Name) + " is listed here"}}
		}
	}
	return diags
}

// asClause words an entry of a target's table as the second half of a message.
func asClause(how string) string {
	if first, rest, _ := strings.Cut(how, " "); slices.Contains([]string{"A", "An", "The", "It", "Its"}, first) {
		return strings.ToLower(first) + " " + rest
	}
	return cmp.Or(how, "it has no means to")
}
