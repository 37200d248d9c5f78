package artifact

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// Bind readies the artifact for one run on h. What h cannot enforce, and the
// spec does not waive, is an error of type [diag.List].
func (a *Artifact) Bind(h Host) (*Launch, error) {
	t := a.Target
	launch, err := t.Bind(a, h)
	if err != nil {
		return nil, err
	}
	var diags diag.List
	spec := &plan.Plan{Source: a.Source, Mounts: a.Run.Mounts}
	for _, gap := range launch.Unenforced {
		if !gap.Requirement.WaivedBy(a.Run.Waive) {
			message := fmt.Sprintf("%s cannot enforce %s on this host: %s", t.Name, gap.Requirement, gap.Why)
			diags = append(diags, t.Refusal(spec, gap.Requirement, message, "remove it"))
		}
	}
	return launch, diags.Err()
}

// Refusal points at the place where p makes a requirement that t will not meet.
// Its hint is the text of otherwise, followed by a waiver if one would do.
func (t Target) Refusal(p *plan.Plan, f plan.Requirement, message, otherwise string) diag.Diagnostic {
	if f == plan.Services {
		return p.Source.AtLabel(diag.Field(f), message, "run each server in the agent's own sandbox with  start  or "+otherwise)
	}
	if i := slices.IndexFunc(p.Services, func(s plan.Service) bool { return s.Root }); f == plan.RootService && i >= 0 {
		return p.Source.AtLabel(p.Services[i].Field.Key("root"), message, "give the service a  user  in its place, or "+otherwise)
	}
	if f == plan.DockerAPI {
		return p.Source.AtLabel(diag.Field(f), message, "run the servers that the tests need in the agent's own sandbox with  start  or "+otherwise)
	}
	if f == plan.Sudo {
		return p.Source.AtLabel(diag.Field(f), message, "remove it, or "+otherwise)
	}
	if !slices.Contains(plan.Promises(), f) {
		otherwise += fmt.Sprintf(", or accept it with  overrides: %s: waive: [%q]", t.Name, f)
	}
	if i := slices.IndexFunc(p.Mounts, plan.Mount.Writable); f == plan.Writable && i >= 0 {
		return p.Source.AtValue(p.Mounts[i].Field.Key("mode"), message, otherwise)
	}
	if i := slices.IndexFunc(p.AllSecrets(), plan.Secret.InFile); f == plan.SecretFiles && i >= 0 {
		return p.Source.AtLabel(p.AllSecrets()[i].Field, message, "broker it, hand it over with  env: true, "+otherwise)
	}
	return p.Source.AtLabel(diag.Field(f), message, otherwise)
}
