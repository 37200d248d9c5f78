package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/fetch/image"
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

func (p *project) memos() specfile.Memos {
	return specfile.Memos(filepath.Join(p.dirs.Cache, "registries"))
}

func (p *project) fetching() specfile.Fetching {
	return specfile.Fetching{
		Ask:     p.ask,
		Permit:  func(feature access.Named) error { return p.policy.CheckImage(p.Spec, feature).Err() },
		Consent: p.approveLogin,
	}
}

// pin contacts a registry only for what mode has it pin.
func (p *project) pin(ctx context.Context, mode specfile.PinMode) error {
	return p.pinWith(ctx, mode, p.fetching())
}

// pinToRun pins what the lock lacks, and checks what it says of Features, which are about to be installed.
func (p *project) pinToRun(ctx context.Context) error {
	how := p.fetching()
	how.Memos = p.memos()
	return p.pinWith(ctx, specfile.PinMissing, how)
}

func (p *project) pinWith(ctx context.Context, mode specfile.PinMode, how specfile.Fetching) error {
	wrote, err := p.Pin(ctx, mode, how)
	showDiagnostics(p.Warnings)
	if wrote && err == nil {
		notifyf("wrote %s", relative(p.LockPath()))
	}
	return err
}

// ask runs a command in an image that has been granted nothing.
func (p *project) ask(ctx context.Context, img plan.Image, login image.Login, command []string) (string, error) {
	bare := &project{policy: p.policy.OnlyTargets(), Spec: &specfile.Spec{Plan: &plan.Plan{Image: img, Limits: plan.Limits{Time: 60}, Source: p.Plan.Source}}}
	r, err := runner.New(p.Workspace, notify)
	if err != nil {
		return "", err
	}
	job, err := bare.chooseTarget(ctx, r, nil)
	if err != nil {
		return "", err
	}
	job.Command = command
	job.MayUseLogin = func(plan.Private) bool { return login == image.LoggedIn }
	return r.Ask(ctx, job)
}
