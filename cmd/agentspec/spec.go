package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/host/exposure"
	"github.com/agentspec/agentspec/internal/policy"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// A project is a spec that has been checked, against this host too.
type project struct {
	*specfile.Spec
	checkedIn     *plan.Plan // as it was before the user's own additions
	dirs          dirs.Dirs
	host          exposure.Host
	mountSources  map[string]string
	secretSources map[string]plan.SecretSource
	policy        policy.Policy
	trustArgs     []string
	trusted       *bool // the value of --trust, for a command that has it
}

// compile returns the project and all its diagnostics. starting says that a sandbox is about to use its mounts.
func (in invocation) compile(ctx context.Context, starting bool) (*project, diag.List, error) {
	ceiling, err := policy.Load(ctx, in.policies...)
	if err != nil {
		return nil, nil, err
	}
	p := &project{policy: ceiling, trustArgs: in.trustArgs()}
	var diags diag.List
	if p.Spec, diags, err = in.loadSpec(ctx); err != nil || p.Plan == nil {
		return p, diags, err
	}
	for _, name := range p.Plan.Targets {
		t, err := targets.Lookup(name)
		if err != nil {
			return nil, nil, err
		}
		diags = append(diags, targets.Check(p.Plan, t)...)
	}
	if p.dirs, err = dirs.Find(); err != nil {
		return nil, nil, err
	}
	// This comes before any pinning, which would contact a registry that the policy may forbid.
	violations, err := p.withinPolicy(ctx, "")
	diags = slices.Concat(diags, violations, p.Redirected(ctx, p.dirs.Home))
	if err != nil || len(p.Plan.Mounts)+len(p.Plan.AllSecrets()) == 0 {
		return p, diags, err
	}
	if err := p.findHost(ctx); err != nil {
		return nil, nil, err
	}
	var refusals diag.List
	p.mountSources, refusals = p.ResolveMounts(p.host, starting)
	return p, append(diags, refusals...), nil
}

// load is compile for a command that goes on: it shows warnings, and fails on errors.
func (in invocation) load(ctx context.Context, starting bool) (*project, error) {
	p, diags, err := in.compile(ctx, starting)
	if err == nil {
		err = diags.Err()
	}
	if err != nil {
		return nil, err
	}
	in.show(diags)
	return p, nil
}

// runner returns the runs of the workspace. The spec is not read: a broken one must not hide finished work.
func (in invocation) runner() (*runner.Runner, string, error) {
	path, err := in.specPath()
	if err != nil {
		return nil, "", err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, "", advice.Wrap(err, "check the path after -f")
	}
	workspace := fsutil.RealPath(filepath.Dir(path))
	r, err := runner.New(workspace, notify)
	return r, workspace, err
}

func (p *project) job(t targets.Target) (runner.Job, error) {
	a, err := p.lower(t)
	return runner.Job{
		Artifact: a, MountSources: p.mountSources, SecretSources: p.secretSources, MayUseLogin: p.MayUseLogin,
		TLSOnly: p.policy.BoundSecrets(p.Spec), KernelSource: p.KernelSource(), Spec: p.Path, Lock: p.LockPath(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}, err
}

// findHost notes what no mount or secret may expose.
func (p *project) findHost(ctx context.Context) error {
	if p.host.Own != nil {
		return nil
	}
	repo, err := git.Discover(ctx, p.Workspace)
	p.host = exposure.Host{Home: p.dirs.Home, Workspace: p.Workspace, Own: p.dirs.Own(), Repos: []string{repo.CommonDir}, Programs: host.OwnPrograms()}
	return err
}

// lookupTargets finds the targets that the user named on the command line.
func lookupTargets[S ~string](names ...S) ([]targets.Target, error) {
	var list []targets.Target
	for _, name := range names {
		t, err := targets.Lookup(plan.Target(name))
		if err != nil {
			return nil, usageError{err}
		}
		list = append(list, t)
	}
	return list, nil
}
