package project

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/targets"
)

// A Project is a spec that has been checked: by itself, against the policy and against this host.
type Project struct {
	path    string // as the caller gave it
	options Options
	unused  *loaded // until a method has taken it
}

// A loaded is a spec on its way through the stages, each of which adds to its Plan.
type loaded struct {
	*compiler.Spec
	options Options
	policy  compiler.Policy
	dirs    dirs.Dirs
	dir     string // that holds the spec, as the caller spelled it

	warnings      diag.List
	mountWarnings diag.List
	logins        []plan.Private // that pinning has been allowed to use
}

// Open checks the spec at path, which diagnostics name as it is given. It uses no network and writes nothing.
func Open(ctx context.Context, path string, o Options) (*Project, error) {
	l, err := open(ctx, path, o)
	if err != nil {
		return nil, err
	}
	return &Project{path: path, options: o, unused: l}, nil
}

func open(ctx context.Context, path string, o Options) (*loaded, error) {
	l, diags, err := load(ctx, path, o)
	if err != nil {
		return nil, err
	}
	return l, diags.Err()
}

// load returns the spec and all its diagnostics. If the spec does not compile, there are only those.
func load(ctx context.Context, path string, o Options) (*loaded, diag.List, error) {
	ctx, end := o.begin(ctx, "open")
	defer end()
	policy, err := compiler.LoadPolicy(ctx, o.Policies...)
	if err != nil {
		return nil, nil, err
	}
	spec, diags, err := compiler.Open(ctx, path, compiler.Options{Revision: o.Revision, Root: o.Root})
	if err != nil || spec == nil {
		return nil, diags, err
	}
	l := &loaded{Spec: spec, options: o, policy: policy, dir: filepath.Dir(path)}
	if l.dirs, err = dirs.Below(o.Root); err != nil {
		return nil, nil, err
	}
	listed, err := lookupTargets(l.Plan().Targets)
	if err != nil {
		return nil, nil, err
	}
	for _, t := range listed {
		diags = append(diags, targets.Check(l.Plan(), t)...)
	}
	// This comes before any pinning, which would contact a registry that the policy may forbid.
	violations, err := policy.Check(ctx, spec, "")
	if err != nil {
		return nil, nil, err
	}
	l.warnings = slices.Concat(diags, violations, spec.CheckPaths(ctx))
	if _, l.mountWarnings, err = spec.Mounts(ctx, l.mountCheck(false)); err != nil {
		return nil, nil, err
	}
	return l, slices.Concat(l.warnings, l.mountWarnings), nil
}

func (l *loaded) mountCheck(starting bool) compiler.MountCheck {
	if len(l.Plan().Mounts) == 0 {
		return compiler.MountCheck{}
	}
	return compiler.MountCheck{Starting: starting, Programs: host.OwnPrograms()}
}

// take gives a method a spec of its own to pin or edit. The first gets the one that was opened, and each later one reads the file again.
func (p *Project) take(ctx context.Context) (*loaded, error) {
	if p.path == "" {
		return nil, errNotOpened
	}
	l := p.unused
	if l == nil {
		return open(ctx, p.path, p.options)
	}
	p.unused = nil
	return l, nil
}

// use is [Project.take] for a method that starts no sandbox, and shows the spec's warnings.
func (p *Project) use(ctx context.Context) (*loaded, error) {
	l, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	l.options.warn(slices.Concat(l.warnings, l.mountWarnings))
	return l, nil
}

var errNotOpened = errors.New("this stage was not made by the one before it; begin with project.Open")

// with returns l for another form of its spec.
func (l *loaded) with(spec *compiler.Spec) *loaded {
	other := *l
	other.Spec = spec
	return &other
}

func (l *loaded) requirePolicy(ctx context.Context, target plan.Target) error {
	violations, err := l.policy.Check(ctx, l.Spec, target)
	if err != nil {
		return err
	}
	return violations.Err()
}

// lower is the one way from a spec's Plan to an artifact, so that nothing added to the Plan escapes the policy.
func (l *loaded) lower(ctx context.Context, t targets.Target) (*targets.Artifact, error) {
	if err := l.requirePolicy(ctx, t.Name); err != nil {
		return nil, err
	}
	return targets.Lower(l.Plan(), t)
}

func lookupTargets(names []plan.Target) ([]targets.Target, error) {
	var list []targets.Target
	for _, name := range names {
		t, err := targets.Lookup(name)
		if err != nil {
			return nil, err
		}
		list = append(list, t)
	}
	return list, nil
}
