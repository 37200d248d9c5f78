package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/targets/artifact"
)

const specFromUsage = "take the spec and its lock from git revision `REV`"

// withinPolicy returns the ways in which the Plan, as it is now, passes the policy. target may be empty.
func (p *project) withinPolicy(ctx context.Context, target plan.Target) (diag.List, error) {
	return p.policy.Check(ctx, p.Spec, p.dirs.Home, target)
}

func (p *project) requirePolicy(ctx context.Context, target plan.Target) error {
	diags, err := p.withinPolicy(ctx, target)
	return cmp.Or(err, diags.Err())
}

// lower is the one way from a Plan to an artifact, so that nothing added to the Plan escapes the policy.
func (p *project) lower(t artifact.Target) (*artifact.Artifact, error) {
	if err := p.requirePolicy(context.Background(), t.Name); err != nil { // its evaluator has a deadline of its own
		return nil, err
	}
	return targets.Lower(p.Plan, t)
}

// loadSpec compiles the spec of the work tree, or that of --spec-from.
func (in invocation) loadSpec(ctx context.Context) (*compiler.Spec, diag.List, error) {
	if in.specFrom == "" {
		path, err := in.specPath()
		if err != nil {
			return nil, nil, err
		}
		return compiler.Load(ctx, path)
	}
	path, err := in.specPathAt(ctx, in.specFrom, false)
	if err != nil {
		return nil, nil, err
	}
	return compiler.LoadAt(ctx, path, in.specFrom)
}

// specPathAt finds the nearest spec that a revision has, or with either, that it or the work tree has.
func (in invocation) specPathAt(ctx context.Context, revision string, either bool) (string, error) {
	if in.specFile != "" {
		return in.specFile, nil
	}
	rev, err := git.Resolve(ctx, fsutil.RealPath("."), revision)
	if err != nil {
		return "", err
	}
	for dir := fsutil.RealPath("."); ; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, compiler.FileName)
		_, onDisk := os.Lstat(path)
		if has, err := rev.Has(ctx, path); has || err != nil || either && onDisk == nil {
			return relative(path), err
		}
		if dir == rev.Top || dir == filepath.Dir(dir) {
			return "", advice.Errorf("name another revision, or a spec with -f", "%s has no %s here or in a directory above", revision, compiler.FileName)
		}
	}
}

// trustArgs returns what trust needs to be given to mean the same spec.
func (in invocation) trustArgs() (args []string) {
	if in.specFile != "" {
		args = append(args, "-f", in.specFile)
	}
	if in.specFrom != "" {
		args = append(args, "--spec-from", in.specFrom)
	}
	return args
}
