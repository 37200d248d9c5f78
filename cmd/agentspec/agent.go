package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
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
	if p.Plan.ImageFor(job.Artifact.Target).Kind == plan.HostImage {
		launcher, err := p.mountInstallation(ctx, true)
		if err != nil {
			return job, err
		}
		if launcher == nil && command == nil && !strings.Contains(agent.Program(), "/") {
			return job, advice.Errorf("install it, or name an image, to which agentspec can add it", `image "host" takes %s from this machine, where it is not on PATH`, agent.Program())
		}
		t, _ := targets.Lookup(job.Artifact.Target)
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
