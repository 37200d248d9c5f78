package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/targets/artifact"
)

// Run runs a job to its end and records its changes. The command's status is in
// the run's Info. An error is agentspec's own failure; if it comes with a run,
// the command had begun, and the run holds what it did.
//
// ctx cancels the preparations. Once the command has begun, this process's signals go to it.
func (r *Runner) Run(ctx context.Context, job Job) (*Run, error) {
	if err := r.checkWorkspace(); err != nil {
		return nil, err
	}
	repo, err := git.Discover(ctx, r.workspace)
	if err != nil {
		return nil, err
	}
	imageDir, err := r.unpackedImage(ctx, job)
	if err != nil {
		return nil, err
	}
	vault, err := secret.Open(ctx, job.Artifact.Run.Secrets, job.SecretSources, r.dirs.Config)
	if err != nil {
		return nil, err
	}
	if short := vault.Short(); len(short) > 0 {
		r.notifyf("warning: the value of %s is so short that unrelated text may be masked or marked; if it is no real secret, put it in env", text.Some(short))
	}
	stdio := sandbox.Stdio{In: job.Stdin, Out: job.Stdout, Err: job.Stderr}
	work := sandbox.Job{Start: channel.Start{Process: process(job, termFor(stdio))}, Stdio: stdio, Limit: job.Artifact.Run.Limits.Time.Duration()}
	run, own, err := r.create(ctx, job.Spec, Info{Name: job.Name, State: Preparing, Target: job.Artifact.Run.Target, Command: masked(work.Start.Command, vault), Started: time.Now()})
	if err != nil {
		return nil, err
	}
	defer own.Close()
	run.vault, run.record.HasSecrets = vault, len(vault.Needles()) > 0
	if err := run.prepare(ctx, job, repo, imageDir); err != nil {
		return nil, errors.Join(err, run.remove())
	}
	stopProxy, err := run.startProxy(job, &work)
	if err != nil {
		return nil, errors.Join(err, run.remove())
	}

	work.Dir, work.Commands = run.path(sandboxDir), *run.record.Commands
	outcome, runErr := sandbox.Run(ctx, work)
	stopProxy()
	if runErr != nil {
		outcome.Status = channel.StatusFailure
	}
	r.explain(outcome, job.Artifact.Run)
	run.record.Exit = &outcome.Status
	err = run.collect(ctx)
	if _, noLog := os.Stat(run.path(logFile)); runErr != nil && run.record.State == Unchanged && noLog != nil {
		return nil, errors.Join(runErr, run.remove())
	}
	r.forgetOld()
	return run, errors.Join(runErr, err)
}

func masked(args []string, vault *secret.Vault) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		out[i] = vault.Needles().MaskString(arg)
	}
	return out
}

// termFor does not pass on the host's TERM, which an image may have no description of.
func termFor(stdio sandbox.Stdio) string {
	switch {
	case !stdio.Interactive():
		return ""
	case os.Getenv("TERM") == "dumb":
		return "dumb"
	}
	return "xterm-256color"
}

// prepare makes the sandbox's directory, and saves all that another process would need to clean up after this one.
func (run *Run) prepare(ctx context.Context, job Job, repo git.Repo, imageDir string) error {
	r, rec, dir := run.runner, &run.record, run.path(sandboxDir)
	h, err := r.host(job, repo)
	if err != nil {
		return err
	}
	if t, _ := targets.Lookup(rec.Target); h.Program == "" {
		return advice.Errorf("install it; "+t.Install, "target %s needs %s, which is not installed", t.Name, t.Program)
	}
	h.ID = rec.ID
	launch, err := r.bind(job, h)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if imageDir != "" {
		if err := os.Symlink(imageDir, filepath.Join(dir, artifact.ImageDir)); err != nil {
			return err
		}
	}
	baseline, err := r.populate(ctx, site{dir, imageDir, h, launch}, job, repo, run.store())
	if err != nil {
		return err
	}
	if err := r.checkBrokered(ctx, job, h, baseline); err != nil {
		return err
	}
	if rec.Watched, err = r.watched(ctx, job, repo, baseline.Links); err != nil {
		return err
	}
	if prefix, below := strings.CutPrefix(r.workspace, repo.Top+"/"); below && repo.Top != "" {
		rec.Prefix = store.Path(prefix + "/")
	}
	rec.State, rec.Baseline, rec.Commands = Running, baseline.Commit, &launch.Commands
	if err := baseline.Save(run.path(baselineFile)); err != nil {
		return err
	}
	return run.save()
}

func (r *Runner) explain(o sandbox.Outcome, run artifact.Run) {
	const killed = channel.StatusSignal + 9
	switch {
	case o.Failure != "":
		r.notify(o.Failure)
	case o.TimedOut:
		r.notifyf("stopped at the time limit of %v (limits.time)", run.Limits.Time)
	case o.Status == killed && run.Limits.Memory > 0:
		r.notifyf("the command was killed; it may have reached the memory limit of %v (limits.memory)", run.Limits.Memory)
	case o.Killed:
		r.notify("the sandbox was killed from outside")
	}
}
