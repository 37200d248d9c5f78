package runner

import (
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// process returns what the guest is to run.
func process(job Job, platform plan.Platform, term string) channel.Process {
	run := job.artifact.Run
	p := channel.Process{
		Command: job.Command,
		Env:     append(run.Environ(platform, term), job.Env...),
		Dir:     path.Join(inside.Workspace, job.Dir),
		User:    run.Variant(platform).User,
		Home:    run.Env["HOME"],
		Pids:    uint64(run.Limits.Pids),
	}
	if len(p.Command) == 0 {
		p.Command = agentCommand(job, "")
	}
	if len(p.Command) == 0 {
		p.Command = run.DefaultCommand(platform)
	}
	return p
}

// rehome moves a process to where a hosted sandbox's files really are.
func rehome(p *channel.Process, root inside.Root) {
	if root == "" {
		return
	}
	for i, e := range p.Env {
		switch name, value, _ := strings.Cut(e, "="); {
		case name == "HOME", name == inside.WorkspaceVariable, value == inside.CABundle:
			p.Env[i] = name + "=" + root.Path(value)
		case name == "JAVA_TOOL_OPTIONS":
			p.Env[i] = strings.ReplaceAll(e, inside.CAKeyStore, root.Path(inside.CAKeyStore))
		}
	}
	p.Dir, p.Home, p.Pids = root.Path(p.Dir), root.Path(p.Home), 0
	p.Env = append(p.Env, "TMPDIR="+root.Path("/tmp"), "TMPPREFIX="+root.Path("/tmp/zsh"), "AGENTSPEC_SECRETS="+root.Path(inside.SecretsDir))
}

// agentCommand returns what starts the job's agent, or nil if it has none.
func agentCommand(job Job, conversation string) []string {
	agent := job.artifact.Run.Agent
	if agent == nil {
		return nil
	}
	command := agent.Command(job.Agent.Prompt, conversation, job.Agent.Args...)
	if job.Agent.Launcher != nil && len(command) > 0 && command[0] == agent.Program() {
		return slices.Concat(job.Agent.Launcher, command[1:])
	}
	return command
}
