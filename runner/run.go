package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/host"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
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
	if t, _ := targets.Lookup(job.Artifact.Run.Target); len(Missing(t)) > 0 {
		return nil, notInstalled(t)
	}
	h, err := r.host(ctx, job, repo)
	if err != nil {
		return nil, err
	}
	imageDir, err := r.unpackedImage(ctx, job, h.Platform)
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
	work := sandbox.Job{Start: channel.Start{Process: process(job, h.Platform, termFor(stdio))}, Stdio: stdio, Limit: job.Artifact.Run.Limits.Time.Duration()}
	run, own, err := r.create(ctx, job.Spec, Info{Name: job.Name, State: Preparing, Target: job.Artifact.Run.Target, Command: masked(work.Start.Command, vault), Started: time.Now()})
	if err != nil {
		return nil, err
	}
	defer own.Close()
	run.vault, run.record.HasSecrets = vault, len(vault.Needles()) > 0
	h.ID, h.Dir = run.record.ID, run.path(sandboxDir)
	t, _ := targets.Lookup(job.Artifact.Run.Target)
	var gate *proxy.Gate
	if t.Network == inside.Hosts {
		if gate, err = proxy.NewGate(); err != nil {
			return nil, errors.Join(err, run.remove())
		}
		defer gate.Close()
		h.ProxyPort = gate.Port()
	}
	ports, err := run.openPorts(job.Artifact.Run.Ports, t.Network)
	defer ports.close()
	if err != nil {
		return nil, errors.Join(err, run.remove())
	}
	work.Notify, work.Started = r.notify, ports.serve
	if err := run.prepare(ctx, job, repo, site{dir: h.Dir, imageDir: imageDir, host: h}, &work); err != nil {
		return nil, errors.Join(err, run.remove())
	}
	stopProxy, err := run.startProxy(job, &work, gate)
	if err != nil {
		return nil, errors.Join(err, run.remove())
	}

	outcome, runErr := sandbox.Run(ctx, work)
	stopProxy()
	if runErr != nil {
		outcome.Status = channel.StatusFailure
		r.forgetEngine(h.Engine, work.Launch)
	}
	r.explain(outcome, job.Artifact.Run)
	if outcome.Unsent != nil {
		run.record.LeftOut = []string{fmt.Sprintf("what changed after the checkpoint at %s is lost: %v", outcome.Kept.Format(time.TimeOnly), outcome.Unsent)}
	}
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
func (run *Run) prepare(ctx context.Context, job Job, repo git.Repo, at site, work *sandbox.Job) (err error) {
	r, rec := run.runner, &run.record
	if err := os.Mkdir(at.dir, 0o700); err != nil {
		return err
	}
	if at.imageDir != "" {
		if err := os.Symlink(at.imageDir, filepath.Join(at.dir, artifact.ImageDir)); err != nil {
			return err
		}
	}
	if err := r.bind(ctx, job, &at); err != nil {
		return err
	}
	baseline, err := r.populate(ctx, at, job, repo, run.store())
	if err == nil && at.launch.Drives != nil {
		err = r.makeDrives(ctx, job, at)
	}
	if err != nil {
		return err
	}
	work.Dir, work.Launch = at.dir, at.launch
	rehome(&work.Start.Process, at.launch.Root)
	if run.guard(job, at.launch, work); at.launch.Streamed {
		run.stream = &workspace.Stream{Root: at.launch.Root, Baseline: baseline, Dir: run.copyDir(), Store: run.store()}
		for _, m := range job.Artifact.Run.Mounts {
			if m.Source = at.host.Source(m); !m.Writable() {
				run.stream.Mounts = append(run.stream.Mounts, m)
			}
		}
		work.Files = run.stream
	}
	if err := r.checkBrokered(ctx, job, at.host, baseline); err != nil {
		return err
	}
	if rec.Watched, err = r.watched(ctx, job, repo, baseline.Links); err != nil {
		return err
	}
	if prefix, below := strings.CutPrefix(r.workspace, repo.Top+"/"); below && repo.Top != "" {
		rec.Prefix = store.Path(prefix + "/")
	}
	rec.State, rec.Baseline, rec.Commands = Running, baseline.Commit, &at.launch.Commands
	if err := baseline.Save(run.path(baselineFile)); err != nil {
		return err
	}
	return run.save()
}

// bind settles the launch. An engine gets the image first, since only by running it can one tell whether it sees the host's files.
func (r *Runner) bind(ctx context.Context, job Job, at *site) (err error) {
	if at.launch, err = targets.Bind(job.Artifact, at.host); err != nil {
		return err
	}
	t, _ := targets.Lookup(job.Artifact.Run.Target)
	if l := at.launch.Load; l != nil && l.Registry != "" && at.host.Pushed == "" {
		if at.host.Pushed, err = r.push(ctx, job, *at); err != nil {
			return err
		}
		return r.bind(ctx, job, at)
	}
	if at.launch.HostEnv = append(host.Inherited(t.Inherit), at.launch.HostEnv...); at.launch.Load != nil && at.host.Pushed == "" {
		if err := r.load(ctx, job, *at); err != nil {
			return err
		}
		if at.launch.Load.Sees != nil && !r.shares(ctx, *at) {
			r.notifyf("%s does not see %s, so the workspace is streamed", at.host.Engine.Name, r.dirs.State)
			at.host.Unshared = true
			return r.bind(ctx, job, at)
		}
	}
	r.mention(job, at.launch)
	return nil
}

// guard has the guest try the cheap probes before the command starts.
func (run *Run) guard(job Job, launch *artifact.Launch, work *sandbox.Job) {
	const marker = ".git/agentspec-shared"
	t, _ := targets.Lookup(job.Artifact.Run.Target)
	work.Preflight = channel.Preflight{Network: t.Network, Canary: run.path(recordFile), ReadOnly: map[string]bool{}}
	if !launch.Streamed {
		work.Preflight.Marker = launch.Root.Path(path.Join(inside.Workspace, marker))
	}
	if !launch.Streamed && !t.Hosted {
		for _, m := range job.Artifact.Run.Mounts {
			work.Preflight.ReadOnly[m.Path] = !m.Writable()
		}
		if len(job.Artifact.Run.Mounts) > 0 { // those of agentspec's own that may lie within one
			work.Preflight.ReadOnly[inside.Workspace], work.Preflight.ReadOnly[inside.SecretsDir] = false, false
		}
	}
	work.Cleared = func(wrong string) error {
		if !launch.Streamed && os.Remove(filepath.Join(run.copyDir(), marker)) != nil && wrong == "" {
			wrong = "what the sandbox writes in its workspace does not reach this machine"
		}
		if wrong == "" || job.Unchecked {
			return nil
		}
		return advice.Errorf(cmp.Or(launch.Hint(wrong), "see what else is broken with  agentspec verify --target "+string(job.Artifact.Run.Target)),
			"the sandbox is not as promised, so nothing was run: %s", wrong)
	}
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
