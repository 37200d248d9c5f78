package project

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/targets"
)

// A Project is a spec that has been checked: by itself, against the policy and against this host. The policy
// is read when a method begins. If someone else changes the spec, each later method fails with [ErrChanged].
type Project struct {
	path     string // as the caller gave it
	options  Options
	unused   *loaded // until a method has taken it
	realPath string
	root     string   // of its workspace
	text     []string // of the spec, which must stay as it was opened
}

// A loaded is a spec on its way through the stages, each of which adds to its Plan.
type loaded struct {
	*compiler.Spec
	options Options
	policy  compiler.Policy
	dirs    dirs.Dirs
	path    string // as the caller gave it

	warnings      diag.List
	mountWarnings diag.List
	logins        []plan.Private // that pinning has been allowed to use
}

// Open checks the spec at path, which diagnostics name as it is given. It uses no network, and writes nothing in the workspace.
func Open(ctx context.Context, path string, o Options) (*Project, error) {
	o.Policies = slices.Clone(o.Policies)
	l, err := open(ctx, path, o)
	if err != nil {
		return nil, err
	}
	return &Project{path: path, options: o, unused: l, realPath: l.Path(), root: l.WorkspaceRoot(), text: l.Plan().Source.Lines}, nil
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
	spec, diags, err := compiler.Open(ctx, path, compiler.Options{Revision: o.Revision, Root: o.Root, NoSpec: o.noSpec})
	if err != nil || spec == nil {
		return nil, diags, err
	}
	l := &loaded{Spec: spec, options: o, policy: policy, path: path}
	if l.dirs, err = dirs.Below(o.Root); err != nil {
		return nil, nil, err
	}
	if o.noSpec { // There is nothing to check until a request names the image.
		return l, diags, nil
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
	if _, l.mountWarnings, err = spec.Mounts(ctx, l.mountCheck(compiler.MountsAllowed)); err != nil {
		return nil, nil, err
	}
	return l, slices.Concat(l.warnings, l.mountWarnings), nil
}

func (l *loaded) mountCheck(depth compiler.MountDepth) compiler.MountCheck {
	if len(access.AllMounts(l.Plan())) == 0 {
		return compiler.MountCheck{}
	}
	return compiler.MountCheck{Depth: depth, Programs: host.OwnPrograms()}
}

// take gives a method a spec of its own to pin or edit. The first gets the one that was opened, and each later one reads the file again.
func (p *Project) take(ctx context.Context) (*loaded, error) {
	if p.path == "" {
		return nil, errNotOpened
	}
	l := p.unused
	if l == nil {
		return p.reopen(ctx)
	}
	p.unused = nil
	return l, nil
}

// ErrChanged says that the spec is not the one that was opened. What the user was shown of it no longer holds.
var ErrChanged = errors.New("the spec has changed since it was opened")

func (p *Project) reopen(ctx context.Context) (*loaded, error) {
	l, err := open(ctx, spelling(p.path, p.realPath), p.options)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(l.Plan().Source.Lines, p.text) {
		return nil, advice.Wrap(ErrChanged, "open it again")
	}
	return l, nil
}

// spelling returns a spec's path as the caller gave it, unless that leads elsewhere by now, as after a change of the current directory.
func spelling(given, realPath string) string {
	if fsutil.RealPath(filepath.Dir(given)) == filepath.Dir(realPath) {
		return given
	}
	return realPath
}

// dir returns the directory that holds the spec.
func (l *loaded) dir() string { return filepath.Dir(spelling(l.path, l.Path())) }

// useToWrite is [Project.use] for a method that writes in the work tree, which a spec from a revision does not describe.
func (p *Project) useToWrite(ctx context.Context) (*loaded, error) {
	if p.options.noSpec {
		return nil, errors.New("the project has no spec, so nothing is written for it")
	}
	if p.options.Revision != "" {
		return nil, fmt.Errorf("the spec is that of %s, so nothing is written for it in the work tree", p.options.Revision)
	}
	return p.use(ctx)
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

// lower holds the Plan to the policy as it is now, so that nothing that was added to it escapes, and makes its artifact.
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
