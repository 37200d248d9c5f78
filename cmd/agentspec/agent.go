package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/login"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/targets/artifact"
)

// agentFlags are those of run that concern the agent.
type agentFlags struct {
	agent, prompt string
	flags         *pflag.FlagSet
}

const agentUsage = "take agent `A` in place of the spec's agent or command"

func (f *agentFlags) define(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.agent, "agent", "", agentUsage)
	flags.StringVarP(&f.prompt, "prompt", "p", "", "have the agent do what `TEXT` says, and exit")
}

// maxPrompt leaves room, within the kernel's limit on one argument, for the flag that holds it.
const maxPrompt = 127 << 10

// split tells a command of the user's own from more arguments for the agent, which start with a flag.
func (f *agentFlags) split(rest []string) (command, agentArgs []string, err error) {
	switch {
	case f.flags.Changed("prompt") && strings.TrimSpace(f.prompt) == "":
		return nil, nil, usagef("say what the agent is to do, or leave out --prompt", "the prompt is empty")
	case len(f.prompt) > maxPrompt:
		return nil, nil, usagef("put the text in a file of the workspace, and name that", "the prompt is longer than %d KiB", maxPrompt>>10)
	case len(rest) > 0 && strings.HasPrefix(rest[0], "-"):
		return nil, rest, nil
	case len(rest) > 0 && f.prompt != "":
		return nil, nil, usagef("leave out one; after --, the agent's own arguments start with a flag", "--prompt is for the agent, and %q would run in its place", rest[0])
	}
	return rest, nil, nil
}

// agentOf returns the agent of the run that is to be resumed, if that is not the spec's.
func (p *project) agentOf(resumed string) string {
	r, err := runner.New(p.Workspace, notify)
	if resumed == "" || err != nil {
		return ""
	}
	run, err := r.Find(resumed) // its absence is reported when it is opened
	if err != nil || p.Plan.Agent != nil && p.Plan.Agent.Name == run.Info().Agent {
		return ""
	}
	return run.Info().Agent
}

// personalLock is where the pins of the user's own additions to the spec are kept.
func (p *project) personalLock() string {
	return filepath.Join(p.dirs.State, "pins", fmt.Sprintf("%.16x.lock", sha256.Sum256([]byte(p.Path))))
}

// personalize adds the user's own grants and agent to the spec, and finds where
// each secret would be read from. From then on, the Plan is not for build.
func (p *project) personalize(ctx context.Context, agent string, starting bool) error {
	config, err := compiler.LoadConfig(ctx, p.dirs.Config, p.dirs.Home)
	if err != nil {
		return err
	}
	spec, err := p.With(ctx, compiler.Personal{Config: config, Agent: agent, Lock: p.personalLock()})
	if err != nil {
		return err
	}
	p.checkedIn, p.Spec = p.Plan, spec
	if agent != "" {
		p.trustArgs = append(p.trustArgs, "--agent", agent)
	}
	if err := p.resolveNewMounts(ctx, p.checkedIn.Mounts, starting); err != nil || len(p.Plan.AllSecrets()) == 0 {
		return err
	}
	var diags diag.List
	if p.secretSources, diags = p.SecretSources(config, p.host); diags.Err() != nil {
		return diags
	}
	return p.useLogins(config)
}

// resolveNewMounts checks against this host those of the Plan's mounts that are not among known.
func (p *project) resolveNewMounts(ctx context.Context, known []plan.Mount, starting bool) error {
	fresh := *p.Plan
	fresh.Mounts = slices.DeleteFunc(slices.Clone(fresh.Mounts), func(m plan.Mount) bool { return slices.Contains(known, m) })
	if len(fresh.Mounts)+len(fresh.AllSecrets()) == 0 {
		return nil
	}
	if err := p.findHost(ctx); err != nil {
		return err
	}
	sources, diags := (&compiler.Spec{Workspace: p.Workspace, Plan: &fresh}).ResolveMounts(p.host, starting)
	if diags.Err() != nil {
		return diags
	}
	showDiagnostics(diags)
	maps.Copy(sources, p.mountSources)
	p.mountSources = sources
	return nil
}

// useLogins has each secret that neither config.cue nor its variable provides come from a login, if there is one for it.
func (p *project) useLogins(config compiler.Config) error {
	for _, s := range p.Plan.Secrets {
		if _, bound := config.Secrets[s.Name]; bound || s.From.Env != s.Name || strings.TrimSpace(os.Getenv(s.Name)) != "" {
			continue
		}
		source, found, err := login.In(p.dirs.State).Source(s)
		if err != nil {
			return err
		}
		if found {
			p.secretSources[s.Name] = source
		}
	}
	return nil
}

// mountInstallation shows the sandbox the user's own installation of the agent, and returns how to start that.
func (p *project) mountInstallation(ctx context.Context, starting bool) ([]string, error) {
	known := slices.Clone(p.Plan.Mounts)
	launcher := p.MountInstallation()
	return launcher, p.resolveNewMounts(ctx, known, starting)
}

// personalizeAll is personalize for an approval that is to hold on whichever target runs.
func (p *project) personalizeAll(ctx context.Context, agent string) error {
	err := p.personalize(ctx, agent, false)
	if err == nil && p.Plan.Agent != nil && slices.ContainsFunc(targets.All(), func(t artifact.Target) bool { return p.Plan.ImageFor(t.Name).Kind == plan.HostImage }) {
		_, err = p.mountInstallation(ctx, false)
	}
	return err
}

// ready gives a job its command, or else checks that its agent can start.
func (f *agentFlags) ready(ctx context.Context, p *project, job runner.Job, rest []string) (runner.Job, error) {
	command, args, err := f.split(rest)
	agent := p.Plan.Agent
	switch {
	case err != nil:
		return job, err
	case agent == nil && f.prompt != "":
		return job, usagef(`add  agent: "claude"  to it, or name one with --agent`, "--prompt needs an agent, and the spec has none")
	case agent == nil:
		job.Command = rest
		return job, nil
	case f.prompt != "" && agent.Commands.Headless == nil:
		return job, usagef("add  commands: headless  to its definition", "agent %s takes no prompt", agent.Name)
	}
	if job.Artifact.Run.Image.Kind == plan.HostImage {
		launcher, err := p.mountInstallation(ctx, true)
		if err != nil {
			return job, err
		}
		if launcher == nil && command == nil && !strings.Contains(agent.Program(), "/") {
			return job, advice.Errorf("install it, or name an image, to which agentspec can add it", `image "host" takes %s from this machine, where it is not on PATH`, agent.Program())
		}
		t, _ := targets.Lookup(job.Artifact.Run.Target)
		if job, err = p.job(t); err != nil {
			return job, err
		}
		job.Agent.Launcher = launcher
	}
	job.Command, job.Agent.Prompt, job.Agent.Args = command, f.prompt, args
	if command == nil && len(agent.Credentials) > 0 && !slices.ContainsFunc(agent.Credentials, p.provides) {
		return job, advice.Errorf(fmt.Sprintf("store one with  agentspec login %s  or set %s", agent.Name, text.Join(agent.Credentials, "or")), "agent %s has no credential", agent.Name)
	}
	return job, nil
}

// provides reports whether the sandbox's variable of that name seems to have a value to come from.
func (p *project) provides(name string) bool {
	switch source, secret := p.secretSources[name]; {
	case !secret:
		return true // env sets it
	case source.Env != "":
		return strings.TrimSpace(os.Getenv(source.Env)) != ""
	case source.File != "":
		_, err := os.Stat(source.File)
		return err == nil
	}
	return true
}

// warnIfStale mentions a checked-in artifact that is not what the spec gives.
func (p *project) warnIfStale(name plan.Target) {
	out := p.artifactDir()
	if _, err := os.Lstat(out.Path(name)); err != nil || p.FromRevision() {
		return
	}
	t, _ := targets.Lookup(name)
	if a, err := targets.Lower(p.checkedIn, t); err != nil || len(out.Compare(a)) > 0 {
		notifyf("warning: %s does not match the spec and is not what runs; update it with  agentspec build --target %s", out.Path(name), name)
	}
}
