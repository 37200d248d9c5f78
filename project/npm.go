package project

import (
	"context"
	"errors"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/fetch/npm"
)

// npmRegistry returns the one that config.cue names, or "". A mistake in that file is reported by the steps that need the rest of it.
func (o Options) npmRegistry(ctx context.Context) string {
	config, _ := compiler.LoadConfig(ctx, o.Root)
	return config.NPMRegistry
}

// registryFor returns the registry from which an agent is fetched if npm's own settings name none.
func registryFor(configured string, agent *plan.Agent) string {
	if configured == npm.Locked && agent != nil && agent.Install.Pin != nil {
		return agent.Install.Pin.Registry
	}
	return configured
}

// AgentRegistryProblem returns why a new spec's agent could not be installed into an image on this machine, or nil if it could.
func AgentRegistryProblem(ctx context.Context, o Options) *Problem {
	configured := o.npmRegistry(ctx)
	_, err := npm.NewClient(ctx, configured, npm.NoLogin)
	a, ok := errors.AsType[*advice.Error](err)
	switch {
	case !ok:
		return nil
	case configured == npm.Locked:
		return &Problem{Why: "no new agent can be pinned, since " + err.Error(), Fix: a.Hint}
	}
	return &Problem{Why: "no agent can be added to an image, since " + err.Error(), Fix: a.Hint}
}
