package runner

import (
	"slices"
)

// An AgentStart says how a job's agent is started, if the job has no command.
type AgentStart struct {
	Prompt   string   // empty for a conversation at the terminal
	Args     []string // after the spec's own
	Launcher []string // in place of its program's name, for an installation of the host's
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
