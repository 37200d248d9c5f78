package project

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// Start builds the image if need be, and starts the run. Cancelling ctx stops it, and its changes are still recorded.
// It takes none of the process's signals, so any number can go on at once.
func (a *Approved) Start(ctx context.Context, streams runner.Streams) (*runner.Session, error) {
	job, err := a.job(ctx)
	if err != nil {
		return nil, err
	}
	return a.resolved.workspace.runs.Start(ctx, job, streams)
}

// A Foreground is the terminal or the files of a program that runs one command and waits for it.
type Foreground struct {
	// Stdin, Stdout and Stderr are the command's. It gets a terminal if the first two are one.
	Stdin, Stdout, Stderr *os.File
	// Apart, if set, gives the command streams of its own in the place of those.
	Apart runner.Apart
	// Started, if set, is called once the command has begun.
	Started func(runner.Info)
}

// Run is [Approved.Start] for a command line. As in [runner.Runner.Run], the process's signals and terminal go to the command until it ends.
func (a *Approved) Run(ctx context.Context, f Foreground) (*runner.Run, error) {
	job, err := a.job(ctx)
	if err != nil {
		return nil, err
	}
	job.Stdin = f.Stdin
	job.Stdout = f.Stdout
	job.Stderr = f.Stderr
	job.Apart = f.Apart
	job.Started = f.Started
	return a.resolved.workspace.runs.Run(ctx, job)
}

// BuildImage builds the spec's Dockerfile, if it has one, ahead of a start. Otherwise the first start does that.
func (a *Approved) BuildImage(ctx context.Context) error {
	r := a.resolved
	if r == nil {
		return errNotOpened
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.built.Artifact != nil {
		return nil
	}
	built, err := r.spec.withBuiltImage(ctx, r.workspace.runs, r.job)
	if err == nil {
		a.built = built
	}
	return err
}

// job returns the approved job for one start.
func (a *Approved) job(ctx context.Context) (runner.Job, error) {
	if err := a.BuildImage(ctx); err != nil {
		return runner.Job{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.started {
		a.started = true
		artifact.Unseal(a.built.Artifact).MountsSearched = true // as they have just been resolved
		return a.built, nil
	}
	// A socket may have been made in a mount since, so a later start has the runner search again.
	return a.resolved.spec.relower(ctx, a.built)
}

// relower returns job with a new artifact from the Plan as it is now.
func (p *personal) relower(ctx context.Context, job runner.Job) (runner.Job, error) {
	t, err := targets.Lookup(job.Artifact.Target)
	if err != nil {
		return job, err
	}
	job.Artifact, err = p.lower(ctx, t)
	return job, err
}

// withBuiltImage builds the job's Dockerfile, outside the sandbox. The grants must have been approved.
func (p *personal) withBuiltImage(ctx context.Context, r *runner.Runner, job runner.Job) (runner.Job, error) {
	image := p.Plan().ImageFor(job.Artifact.Target)
	if image.Build == nil {
		return job, nil
	}
	ctx, end := p.options.begin(ctx, "build the Dockerfile")
	defer end()
	unreviewed, err := p.Unreviewed(ctx)
	if err != nil {
		return job, err
	}
	if image.Pin, err = r.BuildImage(ctx, job, unreviewed); err != nil {
		return job, err
	}
	// Only now is the image's user known, and with it the home in which mounts and caches lie.
	return p.relower(ctx, job)
}
