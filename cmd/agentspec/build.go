package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/outdir"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/targets/artifact"
)

type buildFlags struct {
	targets      []string
	out, bundle  string
	check, trust bool
}

var buildCommand = command{
	name: "build", arguments: "[--target T]... [--out DIR] [--check] [--bundle DIR]",
	summary: "Write each target's native configuration, for review",
	example: "agentspec build --target gvisor",
	define: func(flags *pflag.FlagSet) action {
		var f buildFlags
		flags.StringSliceVar(&f.targets, "target", nil, "build for target `T` (default: the spec's targets)")
		flags.StringVar(&f.out, "out", "", "write to `DIR`/T in place of .agentspec/T")
		flags.BoolVar(&f.check, "check", false, "write nothing, and fail if the artifacts are stale")
		flags.StringVar(&f.bundle, "bundle", "", "write to `DIR` a complete bundle that the stock runtime runs by itself")
		flags.BoolVar(&f.trust, "trust", false, "approve the spec's grants for this bundle only")
		return f.build
	},
}

func (f *buildFlags) build(ctx context.Context, in invocation) error {
	list, err := lookupTargets(f.targets...)
	if err != nil {
		return err
	}
	if f.bundle != "" && (len(list) != 1 || f.check || f.out != "") {
		return usagef("for example:  agentspec build --target runc --bundle DIR", "--bundle takes one --target, and neither --check nor --out")
	}
	p, err := in.load(ctx, f.bundle != "")
	if err != nil {
		return err
	}
	mode := compiler.PinMissing
	if f.check {
		mode = compiler.PinFrozen
	}
	if err := p.pin(ctx, mode); err != nil {
		return err
	}
	if f.bundle != "" {
		return f.writeBundle(ctx, p, list[0])
	}
	out := p.artifactDir()
	if f.out != "" {
		out = outdir.Dir{Base: f.out}
	}
	if len(list) == 0 {
		if list, err = p.defaultBuild(out); err != nil {
			return err
		}
	}
	// Every target is lowered before any is written.
	artifacts := make([]*artifact.Artifact, len(list))
	for i, t := range list {
		if artifacts[i], err = targets.Lower(p.Plan, t); err != nil {
			return err
		}
	}
	if f.check {
		return checkArtifacts(out, artifacts)
	}
	for _, a := range artifacts {
		if err := out.Write(a); err != nil {
			return err
		}
		notifyf("wrote %s", out.Path(a.Run.Target))
	}
	return nil
}

func (p *project) artifactDir() outdir.Dir {
	return outdir.Dir{Base: relative(p.Workspace), Sub: ".agentspec"}
}

// defaultBuild returns the spec's targets; else those that were built before; else the first.
func (p *project) defaultBuild(out outdir.Dir) ([]artifact.Target, error) {
	if len(p.Plan.Targets) > 0 {
		return lookupTargets(p.Plan.Targets...)
	}
	built := slices.DeleteFunc(targets.All(), func(t artifact.Target) bool {
		_, err := os.Lstat(out.Path(t.Name))
		return err != nil
	})
	if len(built) == 0 {
		return targets.All()[:1], nil
	}
	return built, nil
}

func checkArtifacts(out outdir.Dir, artifacts []*artifact.Artifact) error {
	var stale []string
	for _, a := range artifacts {
		stale = append(stale, out.Compare(a)...)
	}
	if len(stale) == 0 {
		return nil
	}
	return &advice.Error{Err: outdir.ErrStale, Details: stale, Hint: "write them anew with  agentspec build"}
}

func (f *buildFlags) writeBundle(ctx context.Context, p *project, t artifact.Target) error {
	if len(p.Plan.Egress)+len(p.Plan.Secrets) > 0 {
		notify("a bundle has no runner, so it gets none of the spec's egress and secrets")
		p.Plan.Egress, p.Plan.Secrets, p.Plan.PresetEnv = nil, nil, nil
	}
	job, err := p.job(t)
	if err != nil {
		return err
	}
	if err := p.requireApproval(ctx, f.trust); err != nil {
		return err
	}
	r, err := runner.New(p.Workspace, notify)
	if err != nil {
		return err
	}
	command, err := r.Bundle(ctx, job, f.bundle)
	if err != nil {
		return err
	}
	notifyf("wrote %s; what the command changes stays in %s", f.bundle, filepath.Join(f.bundle, artifact.WorkspaceDir))
	labelled("next", "cd "+text.Shell(f.bundle)+" && "+text.ShellLine(command))
	return nil
}
