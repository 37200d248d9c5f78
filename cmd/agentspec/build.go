package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/annotate"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/outdir"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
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
	bounded: true,
	define: func(flags *pflag.FlagSet) action {
		var f buildFlags
		flags.StringSliceVar(&f.targets, "target", nil, "build for target `T` (default: the spec's targets)")
		flags.StringVar(&f.out, "out", "", "write to `DIR`/T in place of .agentspec/T")
		flags.BoolVar(&f.check, "check", false, "write nothing, and fail if the artifacts are stale")
		flags.StringVar(&f.bundle, "bundle", "", "write to `DIR` a complete bundle that the stock runtime runs by itself")
		flags.BoolVar(&f.trust, "trust", false, "approve the spec's grants for this bundle only")
		return withFormat(flags, f.build, textFormat, githubFormat)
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
	if f.bundle != "" {
		return f.writeBundle(ctx, p, list[0])
	}
	mode := specfile.PinMissing
	if f.check {
		mode = specfile.PinFrozen
	}
	if err := p.pin(ctx, mode); err != nil {
		return err
	}
	out := p.artifactDir()
	if f.out != "" {
		out = outdir.Dir{Base: f.out}
	}
	whole := len(list) == 0
	if whole {
		if list, err = p.defaultBuild(out); err != nil {
			return err
		}
	}
	// Every target is lowered before any is written.
	artifacts := make([]*targets.Artifact, len(list))
	for i, t := range list {
		if artifacts[i], err = p.lower(t); err != nil {
			return err
		}
	}
	var strays []outdir.Difference
	if whole {
		strays = out.Strays(artifacts)
	}
	if f.check {
		return checkArtifacts(in, out, artifacts, strays)
	}
	for _, a := range artifacts {
		if err := out.Write(a); err != nil {
			return err
		}
		notifyf("wrote %s", out.Path(a.Target))
	}
	for _, stray := range strays {
		if _, err := targets.Lookup(plan.Target(filepath.Base(stray.Path))); err != nil {
			notifyf("warning: %v; remove it", stray)
		} else if err := os.RemoveAll(stray.Path); err != nil {
			return err
		} else {
			notifyf("removed %s, which is not among the spec's targets", stray.Path)
		}
	}
	return nil
}

func (p *project) artifactDir() outdir.Dir {
	return outdir.Dir{Base: relative(p.Workspace), Sub: ".agentspec"}
}

// defaultBuild returns the spec's targets; else those that were built before; else the first.
func (p *project) defaultBuild(out outdir.Dir) ([]targets.Target, error) {
	if len(p.Plan.Targets) > 0 {
		return lookupTargets(p.Plan.Targets...)
	}
	built := slices.DeleteFunc(targets.All(), func(t targets.Target) bool {
		_, err := os.Lstat(out.Path(t.Name))
		return err != nil
	})
	if len(built) == 0 {
		allowed := slices.IndexFunc(targets.All(), func(t targets.Target) bool { return p.policy.AllowsTarget(t.Name) })
		return targets.All()[max(allowed, 0):][:1], nil
	}
	return built, nil
}

// maxDiffLines bounds what is shown of one file.
const maxDiffLines = 200

// patchStyles holds the style of a line of a diff, by its first byte.
var patchStyles = map[byte]text.Style{'-': text.Red, '+': text.Green, '@': text.Cyan}

func checkArtifacts(in invocation, out outdir.Dir, artifacts []*targets.Artifact, strays []outdir.Difference) error {
	var stale []outdir.Difference
	for _, a := range artifacts {
		stale = append(stale, out.Compare(a)...)
	}
	stale = append(stale, strays...)
	if len(stale) == 0 {
		return nil
	}
	err := &advice.Error{Err: outdir.ErrStale, Hint: "write them anew with  agentspec build  and commit them"}
	for _, d := range stale {
		line, patch := d.Patch(maxDiffLines)
		if in.format == githubFormat {
			fmt.Println(annotate.Annotation{Level: annotate.Error, File: d.Path, Line: line, Title: "stale artifact", Lines: append([]string{d.String()}, patch...)})
			continue
		}
		err.Details = append(err.Details, d.String())
		for _, line := range patch {
			fmt.Println(palette(os.Stdout).Paint(patchStyles[line[0]], text.Escape(line)))
		}
	}
	return err
}

func (f *buildFlags) writeBundle(ctx context.Context, p *project, t targets.Target) error {
	p.trusted = &f.trust
	if err := p.pinToRun(ctx); err != nil {
		return err
	}
	p.FindPrivate(ctx, p.memos())
	if len(p.Plan.Egress)+len(p.Plan.Secrets) > 0 {
		notify("a bundle has no runner, so it gets none of the spec's egress and secrets")
		p.Plan.Egress, p.Plan.Secrets, p.Plan.PresetEnv = nil, nil, nil
	}
	job, err := p.job(t)
	if err != nil {
		return err
	}
	if err := p.requireApproval(ctx); err != nil {
		return err
	}
	r, err := runner.New(p.Workspace, notify)
	if err != nil {
		return err
	}
	if job, err = p.withBuiltImage(ctx, r, job); err != nil {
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

// warnIfStale mentions a checked-in artifact that is not what the spec gives.
func (p *project) warnIfStale(name plan.Target) {
	out := p.artifactDir()
	if _, err := os.Lstat(out.Path(name)); err != nil || p.FromRevision() {
		return
	}
	t, _ := targets.Lookup(name)
	if a, err := targets.Lower(p.checkedIn, t); err != nil || len(out.Compare(a)) > 0 {
		notifyf("warning: %s does not match the spec and is not what runs; update it with  agentspec build --target %s", out.Path(name), name)
	}
}
