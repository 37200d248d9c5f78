package project

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// Start builds the image if need be, and starts the run. Cancelling ctx stops it, and its changes are still recorded.
// It takes none of the process's signals, so any number can go on at once.
func (a *Approved) Start(ctx context.Context, streams runner.Streams) (*runner.Session, error) {
	job, err := a.singleJob(ctx)
	if err != nil {
		return nil, err
	}
	if a.resolved.request.KeepOutput {
		job.Apart = runner.ToFile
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
	job, err := a.singleJob(ctx)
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

// BuildImage builds the Dockerfiles of the spec and its services, if they have any, ahead of a start. Otherwise the first start does that.
func (a *Approved) BuildImage(ctx context.Context) error {
	if a.resolved != nil && a.resolved.spec.Plan().Image.Build == nil && !hasServiceBuilds(a.resolved.spec.Plan()) {
		return nil
	}
	_, err := a.job(ctx)
	return err
}

// singleJob is [Approved.job] for a request that is not a batch's.
func (a *Approved) singleJob(ctx context.Context) (runner.Job, error) {
	if a.resolved != nil && a.resolved.request.Batch != nil {
		return runner.Job{}, errors.New("the request is for a batch")
	}
	return a.job(ctx)
}

// job returns the approved job for a start.
func (a *Approved) job(ctx context.Context) (runner.Job, error) {
	r := a.resolved
	if r == nil {
		return runner.Job{}, errNotOpened
	}
	ctx, end := r.spec.options.begin(ctx, "ready the job")
	defer end()
	r.starting.Lock()
	defer r.starting.Unlock()
	if err := r.checkAgain(ctx); err != nil {
		return runner.Job{}, err
	}
	if r.built.Artifact != nil {
		return r.built, nil
	}
	built, err := r.spec.withBuiltImage(ctx, r.workspace.runs, r.job)
	if err != nil {
		return runner.Job{}, err
	}
	artifact.Unseal(built.Artifact).MountsSearched = true // before every start, by checkAgain
	r.built = built
	return built, nil
}

// checkAgain repeats the checks whose answers can change between approval and a start, and searches the mounts for sockets.
func (r *Resolved) checkAgain(ctx context.Context) error {
	sources, diags, err := r.spec.Mounts(ctx, r.spec.mountCheck(compiler.MountsSearched))
	if err := cmp.Or(err, diags.Err()); err != nil {
		return err
	}
	if !maps.Equal(sources, r.job.MountSources) {
		return advice.Errorf("try again", "a mount's source no longer leads where it did when it was approved")
	}
	if r.request.copiesWorkTree() {
		if err := r.spec.CheckIgnored(ctx); err != nil {
			return err
		}
	}
	return r.spec.approveWith(ctx, askNobody)
}

// withBuiltImage builds the Dockerfiles of the job and its services, outside the sandbox. The grants must have been approved.
func (p *personal) withBuiltImage(ctx context.Context, r *runner.Runner, job runner.Job) (runner.Job, error) {
	buildsOwn := p.Plan().ImageFor(job.Artifact.Target).Build != nil
	if !buildsOwn && !hasServiceBuilds(p.Plan()) {
		return job, nil
	}
	ctx, end := p.options.begin(ctx, "build the Dockerfile")
	defer end()
	unreviewed, err := p.Unreviewed(ctx)
	if err != nil {
		return job, err
	}
	// Only the built image says who its user is, and so where the home is. The policy has passed all else of this Plan,
	// and the copy leaves what was approved as it is.
	built := *p.planToLower()
	if buildsOwn {
		if built.Image.Pin, err = r.BuildImage(ctx, job, unreviewed); err != nil {
			return job, err
		}
	}
	if built.Services, err = buildServiceImages(ctx, r, job, &built, unreviewed); err != nil {
		return job, err
	}
	t, err := targets.Lookup(job.Artifact.Target)
	if err != nil {
		return job, err
	}
	job.Artifact, err = targets.Lower(&built, t)
	return job, err
}
