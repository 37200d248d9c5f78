package main

import (
	"context"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// withBuiltImage builds the job's Dockerfile, if it has one, and returns the job
// for the image that came of it. The grants must have been approved.
func (p *project) withBuiltImage(ctx context.Context, r *runner.Runner, job runner.Job) (runner.Job, error) {
	img := p.Plan.ImageFor(job.Artifact.Target)
	if img.Build == nil {
		return job, nil
	}
	t, err := targets.Lookup(job.Artifact.Target)
	if err != nil {
		return job, err
	}
	strangers, err := p.Strangers(ctx)
	if err != nil {
		return job, err
	}
	if img.Pin, err = r.BuildImage(ctx, job, strangers); err != nil {
		return job, err
	}
	// Only now is the image's user known, and with it the home in which mounts and caches lie.
	job.Artifact, err = targets.Lower(p.Plan, t)
	return job, err
}
