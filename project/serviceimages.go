package project

import (
	"context"
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// hasServiceBuilds reports whether the image of some service comes from a Dockerfile.
func hasServiceBuilds(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Services, func(s plan.Service) bool { return s.Image.Build != nil })
}

// buildServiceImages builds the Dockerfile of each service that has one, and returns the services of p with those pins.
func buildServiceImages(ctx context.Context, r *runner.Runner, job runner.Job, p *plan.Plan, unreviewed []string) ([]plan.Service, error) {
	t, err := targets.Lookup(job.Artifact.Target)
	if err != nil {
		return nil, err
	}
	services := slices.Clone(p.Services)
	for i, s := range services {
		if s.Image.Build == nil {
			continue
		}
		own := access.ServicePlan(p, s)
		own.Workspace = p.Workspace // The build sees no more of the workspace than the agent does.
		if job.Artifact, err = targets.Lower(own, t); err != nil {
			return nil, err
		}
		artifact.Unseal(job.Artifact).Run.Service = &s.Role
		if services[i].Image.Pin, err = r.BuildImage(ctx, job, unreviewed); err != nil {
			return nil, fmt.Errorf("service %s: %w", s.Name, err)
		}
	}
	return services, nil
}
