package main

import (
	"cmp"
	"context"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/targets"
)

// withinPolicy returns the ways in which the Plan, as it is now, passes the policy. target may be empty.
func (p *project) withinPolicy(ctx context.Context, target plan.Target) (diag.List, error) {
	return p.policy.Check(ctx, p.Spec, p.dirs.Home, target)
}

func (p *project) requirePolicy(ctx context.Context, target plan.Target) error {
	diags, err := p.withinPolicy(ctx, target)
	return cmp.Or(err, diags.Err())
}

// lower is the one way from a Plan to an artifact, so that nothing added to the Plan escapes the policy.
func (p *project) lower(t targets.Target) (*targets.Artifact, error) {
	if err := p.requirePolicy(context.Background(), t.Name); err != nil { // its evaluator has a deadline of its own
		return nil, err
	}
	return targets.Lower(p.Plan, t)
}
