package project

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fetch"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// A Pinned is a project whose images, agent, Features and mirrors are fixed, and whose mounts are ready for a sandbox.
type Pinned struct{ spec *loaded }

// Lock pins everything anew, whatever the lock says, and writes the lock if that changes it.
// With names, which [compiler.Spec.Repin] describes, it moves only those pins.
func (p *Project) Lock(ctx context.Context, names ...string) error {
	l, err := p.useToWrite(ctx)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return l.pin(ctx, compiler.PinAll)
	}
	ctx, end := p.options.begin(ctx, "pin")
	defer end()
	return l.reportPinning(l.Repin(ctx, names, l.fetching("")))
}

// Pin fills in what the lock says, and pins and writes what it lacks. If that takes one of the user's logins, it asks for approval first.
func (p *Project) Pin(ctx context.Context) (*Pinned, error) {
	return p.pinToRun(ctx, compiler.PinToRun)
}

func (p *Project) pinToRun(ctx context.Context, mode compiler.PinMode) (*Pinned, error) {
	l, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	// A source that is absent is no longer only a warning, and should be reported before anything is fetched.
	if l.mountWarnings != nil {
		if _, l.mountWarnings, err = l.Mounts(ctx, l.mountCheck(compiler.MountsPresent)); err != nil {
			return nil, err
		}
	}
	diags := slices.Concat(l.warnings, l.mountWarnings)
	if err := diags.Err(); err != nil {
		return nil, err
	}
	l.options.warn(diags)
	if err := l.pin(ctx, mode); err != nil {
		return nil, err
	}
	return &Pinned{l}, nil
}

func (l *loaded) pin(ctx context.Context, mode compiler.PinMode) error {
	if l.options.noSpec {
		return nil
	}
	ctx, end := l.options.begin(ctx, "pin")
	defer end()
	return l.reportPinning(l.Pin(ctx, mode, l.fetching("")))
}

func (l *loaded) reportPinning(wrote bool, warnings diag.List, err error) error {
	l.options.warn(warnings)
	if wrote && err == nil {
		l.options.tellf("wrote %s", filepath.Join(l.dir(), filepath.Base(l.LockPath())))
	}
	return err
}

// fetching says how l may reach registries. agent is the one that the user has named, if any.
func (l *loaded) fetching(agent string) compiler.Fetching {
	return compiler.Fetching{
		Registries: fetch.Registries(l.options.npmRegistry),
		Policy:     l.policy,
		Consent:    func(ctx context.Context, private plan.Private) error { return l.approveLogin(ctx, private, agent) },
		Ask:        l.askImage,
	}
}

// askImage runs a command in an image that has been granted nothing.
func (l *loaded) askImage(ctx context.Context, image plan.Image, loggedIn bool, command []string) (string, error) {
	r, err := l.options.runner(l.WorkspaceRoot())
	if err != nil {
		return "", err
	}
	bare := &plan.Plan{Image: image, Limits: plan.Limits{Time: 60}, Source: l.Plan().Source}
	job, err := l.options.chooseTarget(ctx, r, nil, ownJob(ctx, bare, l.policy))
	if err != nil {
		return "", err
	}
	job.Command = command
	job.MayUseLogin = func(plan.Private) bool { return loggedIn }
	job.Stderr = l.options.Progress
	return r.Ask(ctx, job)
}

// ownJob returns the function that lowers a Plan of agentspec's own. It has no grant of a spec, so only the policy's targets bound it.
func ownJob(ctx context.Context, own *plan.Plan, policy compiler.Policy) func(targets.Target) (runner.Job, error) {
	return func(t targets.Target) (runner.Job, error) {
		violations, err := policy.CheckTarget(ctx, own, t.Name)
		if err != nil {
			return runner.Job{}, err
		}
		if err := violations.Err(); err != nil {
			return runner.Job{}, err
		}
		a, err := targets.Lower(own, t)
		return runner.Job{Artifact: a}, err
	}
}
