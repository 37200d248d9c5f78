package supervise

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// commandProcess returns what the guest is to run for a job, in the sandbox that spec describes.
func commandProcess(job Job, spec artifact.Run, platform plan.Platform, term string) channel.Process {
	p := channel.Process{
		Command: job.Command,
		Env:     append(job.withOneOffEnv(spec).Environ(platform, term), job.Env...),
		Dir:     path.Join(inside.Workspace, job.specDir, job.Dir),
		User:    spec.Variant(platform).User,
		Home:    spec.Env["HOME"],
		Pids:    uint64(spec.Limits.Pids),

		SharesPids: spec.Sudo || len(spec.Processes) > 0,
	}
	if len(p.Command) == 0 {
		p.Command = agentCommand(job, "")
	}
	if len(p.Command) == 0 {
		p.Command = spec.DefaultCommand(platform)
	}
	return p
}

// relocate moves a process to where a hosted sandbox's files really are.
func relocate(p *channel.Process, l *artifact.Launch) {
	root := l.Root
	if root == "" {
		return
	}
	for i, e := range p.Env {
		name, value, _ := strings.Cut(e, "=")
		switch settled, ofHost := l.Env[e]; {
		case ofHost:
			p.Env[i] = name + "=" + settled
		case name == "HOME", name == inside.WorkspaceVariable, value == inside.CABundle:
			p.Env[i] = name + "=" + root.Path(value)
		case name == "JAVA_TOOL_OPTIONS":
			p.Env[i] = strings.ReplaceAll(e, inside.CAKeyStore, root.Path(inside.CAKeyStore))
		}
	}
	p.Dir = root.Path(p.Dir)
	p.Home = root.Path(p.Home)
	p.Pids = 0
	temp := cmp.Or(l.Temp, root.Path("/tmp"))
	// zsh and Claude Code ignore TMPDIR.
	p.Env = append(p.Env, "TMPDIR="+temp, "TMPPREFIX="+temp+"/zsh", "CLAUDE_CODE_TMPDIR="+temp,
		"AGENTSPEC_SECRETS="+root.Path(inside.SecretsDir))
}

// agentCommand returns what starts the job's agent, or nil if it has none.
func agentCommand(job Job, conversation string) []string {
	agent := job.Artifact.Run.Agent
	if agent == nil {
		return nil
	}
	command := agent.Command(job.Agent.Prompt, conversation, job.Agent.Args...)
	if job.Agent.Launcher != nil && len(command) > 0 && command[0] == agent.Program() {
		return slices.Concat(job.Agent.Launcher, command[1:])
	}
	return command
}
