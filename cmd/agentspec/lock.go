package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/runner"
)

var lockCommand = command{
	name:    "lock",
	summary: "Pin what the spec's images, agent and mirrors are now in agent.lock",
	example: "agentspec lock",
	bounded: true,
	define: func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			p, err := in.load(ctx, false)
			if err != nil {
				return err
			}
			if err := p.pin(ctx, specfile.PinAll); err != nil {
				return err
			}
			return specfile.RemoveLock(p.personalLock())
		}
	},
}

func (p *project) pin(ctx context.Context, mode specfile.PinMode) error {
	wrote, err := p.Pin(ctx, mode, p.ask)
	showDiagnostics(p.Warnings)
	if wrote && err == nil {
		notifyf("wrote %s", relative(p.LockPath()))
	}
	return err
}

// ask runs a command in an image that has been granted nothing.
func (p *project) ask(ctx context.Context, image plan.Image, command []string) (string, error) {
	bare := &project{policy: p.policy.OnlyTargets(), Spec: &specfile.Spec{Plan: &plan.Plan{Image: image, Limits: plan.Limits{Time: 60}, Source: p.Plan.Source}}}
	r, err := runner.New(p.Workspace, notify)
	if err != nil {
		return "", err
	}
	job, err := bare.chooseTarget(ctx, r, nil)
	if err != nil {
		return "", err
	}
	job.Command = command
	return r.Ask(ctx, job)
}
