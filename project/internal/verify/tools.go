package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/probe"
	"github.com/agentspec/agentspec/runner"
)

var toolPromises = []Finding{
	{Promise: probe.Git, Text: "git works in the workspace"},
	{Promise: probe.Agent, Text: "the spec's agent starts"},
}

// errNoReport says that a sandbox was started, and its probes did not come to their end.
var errNoReport = errors.New("the probes gave no report")

// NoTools returns the promises about the image's programs, each as not tried for one reason.
func NoTools(why string) []Finding {
	untried := slices.Clone(toolPromises)
	for i := range untried {
		untried[i].Why = why
	}
	return untried
}

// Tools tries git and the agent in the sandbox of a spec's own job, which r runs without its secrets, services and prepare.
// It returns what it found, and what it could not try.
func (s *Site) Tools(ctx context.Context, r *runner.Runner, job runner.Job) (found, untried []Finding, _ error) {
	a := artifact.Unseal(job.Artifact)
	a.Services, a.Container = nil, nil
	a.Run.Services, a.Run.Containers, a.Run.Processes, a.Run.Ports = nil, nil, nil, nil
	a.Run.Secrets, a.Run.Git = nil, nil
	a.Run.Prepare = plan.Phase{}
	start, whyNoAgent := agentStart(a.Run.Agent, job.Agent.Launcher)
	job.Command = append([]string{inside.Guest, "probe-tools"}, start...)
	job.Temporary = true
	report, run, err := s.probe(ctx, r, job)
	if run != nil {
		defer func() { _, _ = run.Remove(context.WithoutCancel(ctx)) }()
	}
	if errors.Is(err, errNoReport) { // Nothing is known to work in such a sandbox.
		report.Broken = map[probe.Promise]string{probe.Git: err.Error()}
		if start != nil {
			report.Broken[probe.Agent] = err.Error()
		}
	} else if err != nil {
		return nil, nil, err
	}
	whyNot := map[probe.Promise]string{probe.Git: "the image has no git", probe.Agent: whyNoAgent}
	for _, f := range toolPromises {
		why, tried := report.Broken[f.Promise]
		if tried {
			f.Why, f.Held = why, why == ""
			found = append(found, f)
		} else {
			f.Why = whyNot[f.Promise]
			untried = append(untried, f)
		}
	}
	return found, untried, nil
}

// agentStart returns a command that starts an agent and ends with no request to its model, or why there is none.
func agentStart(agent *plan.Agent, launcher []string) (command []string, whyNot string) {
	switch {
	case agent == nil:
		return nil, "the spec has no agent"
	case agent.Earlier == nil && agent.Install.NPM == "":
		return nil, "only a preset or a package is known to take --version"
	case launcher == nil:
		launcher = []string{agent.Program()}
	}
	if agent.Program() == "codex" { // It reads its settings, and macOS's, only for a command.
		return slices.Concat(launcher, []string{"mcp", "list"}), ""
	}
	return slices.Concat(launcher, []string{"--version"}), ""
}
