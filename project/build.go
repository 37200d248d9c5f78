package project

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project/internal/outdir"
	"github.com/agentspec/agentspec/targets"
)

// A Build says which artifacts to write or to check.
type Build struct {
	// Targets are by default the spec's; else those that were built before; else the first that the policy allows.
	Targets []plan.Target
	// Out holds a directory for each target. By default that is .agentspec beside the spec, from which all else is then removed.
	// For a spec that is not agent.cue and lies beside another, it is the directory of that name within .agentspec.
	Out string
}

// Build pins what the lock lacks, and writes each target's native configuration for review.
func (p *Project) Build(ctx context.Context, b Build) error {
	built, err := p.lowerAll(ctx, b, compiler.PinMissing)
	if err != nil {
		return err
	}
	for _, a := range built.artifacts {
		if err := built.out.Write(a); err != nil {
			return err
		}
		p.options.tellf("wrote %s", built.out.Path(a.Target))
	}
	if err := built.out.WriteAttributes(); err != nil {
		return err
	}
	for _, stray := range built.strays {
		if _, err := targets.Lookup(plan.Target(filepath.Base(stray.Path))); err != nil {
			p.options.tellf("warning: %v; remove it", stray)
			continue
		}
		if err := os.RemoveAll(stray.Path); err != nil {
			return err
		}
		p.options.tellf("removed %s, which is not among the spec's targets", stray.Path)
	}
	for _, dir := range built.leftBehind() {
		p.options.tellf("warning: %s belongs to no spec, since each has a directory of its own; remove it", dir)
	}
	return nil
}

// A StaleError lists the files that are not what the spec gives.
type StaleError struct {
	Files []StaleFile

	hint string
}

// A StaleFile is one that is missing, differs or does not belong.
type StaleFile struct {
	Path    string
	Problem string   // such as "is missing"
	Line    int      // the first that differs, if one does
	Patch   []string // the first lines of a diff from it to what the spec gives
}

func (e *StaleError) Error() string { return "the artifacts do not match the spec" }

// Unwrap returns a [diag.Failure] that lists the files.
func (e *StaleError) Unwrap() error {
	failure := &advice.Error{Err: errors.New(e.Error()), Hint: cmp.Or(e.hint, rebuildHint("agentspec build"))}
	for _, f := range e.Files {
		failure.Details = append(failure.Details, f.Path+" "+f.Problem)
	}
	return failure
}

func rebuildHint(command string) string {
	return "write them anew with  " + command + "  and commit them"
}

// maxPatchLines bounds what is shown of one file.
const maxPatchLines = 200

// CheckBuild returns a [StaleError] unless the artifacts are what [Project.Build] would write. It writes nothing, and uses no network.
func (p *Project) CheckBuild(ctx context.Context, b Build) error {
	built, err := p.lowerAll(ctx, b, compiler.PinFrozen)
	if err != nil {
		return err
	}
	var differences []outdir.Difference
	for _, a := range built.artifacts {
		differences = append(differences, built.out.Compare(a)...)
	}
	stale := StaleError{hint: built.hint(b)}
	for _, d := range append(differences, built.strays...) {
		line, patch := d.Patch(maxPatchLines)
		stale.Files = append(stale.Files, StaleFile{d.Path, d.Problem, line, patch})
	}
	if len(stale.Files) > 0 {
		return &stale
	}
	return nil
}

// A lowered is the artifacts of a [Build], and where they belong.
type lowered struct {
	out       outdir.Dir
	artifacts []*targets.Artifact
	strays    []outdir.Difference
	spec      string // as the user named it
}

// leftBehind returns the artifacts from before the spec had a directory of its own.
func (built lowered) leftBehind() (dirs []string) {
	former, ok := built.out.Former()
	if !ok {
		return nil
	}
	for _, name := range former.Built() {
		dirs = append(dirs, former.Path(name))
	}
	return dirs
}

// hint says how to write what b would check.
func (built lowered) hint(b Build) string {
	command := []string{"agentspec", "build"}
	if nearest, _ := compiler.Find(fsutil.RealPath(".")); nearest != fsutil.RealPath(built.spec) {
		command = append(command, "-f", built.spec)
	}
	for _, name := range b.Targets {
		command = append(command, "--target", string(name))
	}
	if b.Out != "" {
		command = append(command, "--out", b.Out)
	}
	hint := rebuildHint(text.ShellLine(command))
	if dirs := built.leftBehind(); len(dirs) > 0 {
		hint += "; each spec has a directory of its own, so remove " + strings.Join(dirs, " and ")
	}
	return hint
}

// lowerAll lowers every target before any is written.
func (p *Project) lowerAll(ctx context.Context, b Build, mode compiler.PinMode) (lowered, error) {
	l, err := p.useToWrite(ctx)
	if err != nil {
		return lowered{}, err
	}
	if err := l.pin(ctx, mode); err != nil {
		return lowered{}, err
	}
	ctx, end := p.options.begin(ctx, "lower")
	defer end()
	built := lowered{out: l.artifactDir(), spec: l.Plan().Source.File}
	if b.Out != "" {
		built.out = outdir.Dir{Base: b.Out}
	}
	names := b.Targets
	if len(names) == 0 {
		names = l.defaultBuild(built.out)
	}
	list, err := lookupTargets(names)
	if err != nil {
		return lowered{}, err
	}
	for _, t := range list {
		a, err := l.lower(ctx, t)
		if err != nil {
			return lowered{}, err
		}
		built.artifacts = append(built.artifacts, a)
	}
	if len(b.Targets) == 0 {
		built.strays = built.out.Strays(built.artifacts)
	}
	return built, nil
}

func (l *loaded) artifactDir() outdir.Dir { return outdir.Beside(l.dir(), filepath.Base(l.Path())) }

func (l *loaded) defaultBuild(out outdir.Dir) []plan.Target {
	if len(l.Plan().Targets) > 0 {
		return l.Plan().Targets
	}
	if names := out.Built(); len(names) > 0 {
		return names
	}
	if former, ok := out.Former(); ok && len(former.Built()) > 0 {
		return former.Built()
	}
	all := targets.All()
	// If the policy allows none, lowering the first says so.
	allowed := slices.IndexFunc(all, func(t targets.Target) bool { return l.policy.AllowsTarget(t.Name) })
	return []plan.Target{all[max(allowed, 0)].Name}
}

// Bundle writes to dir a complete bundle that the target's stock runtime runs by itself, and returns the command
// that does so there. A bundle has no runner, and so no egress and no secrets. Its other grants need approval.
func (p *Project) Bundle(ctx context.Context, target plan.Target, dir string) (command []string, err error) {
	t, err := targets.Lookup(target)
	if err != nil {
		return nil, err
	}
	pinned, err := p.Pin(ctx)
	if err != nil {
		return nil, err
	}
	ctx, end := p.options.begin(ctx, "bundle")
	defer end()
	spec := pinned.spec.asCheckedIn()
	spec.FindPrivate(ctx, spec.fetching(""))
	if own := spec.Plan(); len(own.Egress)+len(own.Secrets) > 0 {
		p.options.tell("a bundle has no runner, so it gets none of the spec's egress and secrets")
		own.Egress = nil
		own.Secrets = nil
		own.PresetEnv = nil
	}
	if own := spec.Plan(); len(own.Services) > 0 {
		p.options.tell("a bundle has no runner, so it gets none of the spec's services")
		own.Services = nil
	}
	if own := spec.Plan(); own.Containers != nil {
		p.options.tell("a bundle has no runner, so it can start no containers")
		own.Containers = nil
	}
	if spec.Plan().Workspace.Root != "" {
		return nil, advice.Errorf("bundle a spec that lies in that directory", "a bundle has no runner, so it cannot have a workspace.root")
	}
	if own := spec.Plan(); len(own.Workspace.Include) > 0 {
		p.options.tell("a bundle has no runner, so it gets none of the ignored files that the spec includes")
		own.Workspace.Include = nil
	}
	if err := spec.resolveMounts(ctx, compiler.MountsSearched); err != nil {
		return nil, err
	}
	job, err := spec.job(ctx, t)
	if err != nil {
		return nil, err
	}
	if err := spec.requireApproval(ctx); err != nil {
		return nil, err
	}
	r, err := p.options.runner(spec.WorkspaceRoot())
	if err != nil {
		return nil, err
	}
	if job, err = spec.withBuiltImage(ctx, r, job); err != nil {
		return nil, err
	}
	if command, err = r.Bundle(ctx, job, dir); err != nil {
		return nil, err
	}
	p.options.tellf("wrote %s; what the command changes stays in %s", dir, filepath.Join(dir, artifact.WorkspaceDir))
	return command, nil
}
