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

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret/login"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/targets"
)

// personalLock is where the pins of the user's own additions to the spec are kept.
func (p *project) personalLock() string {
	return filepath.Join(p.dirs.State, "pins", fmt.Sprintf("%.16x.lock", sha256.Sum256([]byte(p.Path))))
}

// personalize adds the user's own grants and agent to the spec, and finds where
// each secret would be read from. From then on, the Plan is not for build.
func (p *project) personalize(ctx context.Context, agent string, starting bool) error {
	if agent != "" {
		p.trustArgs = append(p.trustArgs, "--agent", agent)
	}
	config, err := specfile.LoadConfig(ctx, p.dirs.Config, p.dirs.Home)
	if err != nil {
		return err
	}
	spec, err := p.With(ctx, specfile.Personal{Config: config, Agent: agent, Lock: p.personalLock(), Consent: p.approveLogin})
	if err != nil {
		return err
	}
	p.checkedIn, p.Spec = p.Plan, spec
	p.FindPrivate(ctx, p.memos())
	if err := p.resolveNewMounts(ctx, p.checkedIn.Mounts, starting); err != nil || len(p.Plan.AllSecrets()) == 0 {
		return err
	}
	var diags diag.List
	if p.secretSources, diags = p.SecretSources(p.host); diags.Err() != nil {
		return diags
	}
	return p.useLogins()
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
	sources, diags := (&specfile.Spec{Workspace: p.Workspace, Plan: &fresh}).ResolveMounts(p.host, starting)
	if diags.Err() != nil {
		return diags
	}
	showDiagnostics(diags)
	maps.Copy(sources, p.mountSources)
	p.mountSources = sources
	return nil
}

// useLogins has each secret that neither config.cue nor its variable provides come from a login, if there is one for it.
func (p *project) useLogins() error {
	for _, s := range p.Plan.Secrets {
		if _, bound := p.Source(s); bound || s.From.Env != s.Name || strings.TrimSpace(os.Getenv(s.Name)) != "" {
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
	if err == nil && p.Plan.Agent != nil && slices.ContainsFunc(targets.All(), func(t targets.Target) bool { return p.Plan.ImageFor(t.Name).Kind == plan.HostImage }) {
		_, err = p.mountInstallation(ctx, false)
	}
	return err
}
