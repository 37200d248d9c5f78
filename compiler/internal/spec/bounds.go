package spec

import (
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
)

// A policy writes its bounds on egress and limits as a spec does, so they pass the same checks.

// CheckEgress reads the field egress of a file. It also returns the presets that have no rules yet, as [Spec.Mirrored] does.
func CheckEgress(src *diag.Source, fields EgressFields) (rules egress.Rules, mirrored map[diag.Field]string, diags diag.List) {
	c := &checker{src: src}
	c.egress(scope{rules: &rules, env: map[string]string{}}, fields)
	return rules, presetNames(c.mirrored), c.diags
}

// CheckLimits reads the field limits of a file.
func CheckLimits(src *diag.Source, fields LimitFields) (plan.Limits, diag.List) {
	c := &checker{src: src}
	limits := c.limits(fields)
	return limits, c.diags
}
