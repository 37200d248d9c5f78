package project

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret/login"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// A personal is a spec as one user runs it: with their own grants and agent, and with its paths and secrets found on this host.
type personal struct {
	*loaded
	checkedIn *plan.Plan // as it was before the user's additions
	agent     string     // that the user has named, if any

	original  *compiler.Spec // without the user's additions
	oneOff    plan.OneOff
	toApprove *compiler.Spec // without oneOff; nil if that is empty

	mountSources  map[string]string
	secretSources map[string]plan.SecretSource
}

// personalize adds the user's own grants and agent and those of one run, and finds where each secret would be read from.
func (l *loaded) personalize(ctx context.Context, agent string, oneOff plan.OneOff) (*personal, error) {
	spec, err := l.Personalize(ctx, agent, l.fetching(agent))
	if err != nil {
		return nil, err
	}
	spec.FindPrivate(ctx, l.fetching(agent))
	p := &personal{loaded: l.with(spec), checkedIn: l.Plan(), agent: agent, original: l.Spec}
	if err := p.addOneOff(ctx, oneOff); err != nil {
		return nil, err
	}
	if p.secretSources, err = p.Secrets(ctx); err != nil {
		return nil, err
	}
	return p, p.useLogins(ctx)
}

// asCheckedIn returns l with no addition of the user's.
func (l *loaded) asCheckedIn() *personal { return &personal{loaded: l, checkedIn: l.Plan()} }

// useLogins has each secret that neither config.cue nor its variable provides come from a login, if there is one for it.
func (p *personal) useLogins(ctx context.Context) error {
	for _, s := range p.Plan().Secrets {
		if p.Rebound(s) || s.From.Env != s.Name || strings.TrimSpace(os.Getenv(s.Name)) != "" {
			continue
		}
		source, found, err := p.loginFor(s.Name)
		if err != nil {
			return err
		}
		if found {
			debug.Decide(ctx, "use the stored login", "secret", s.Name)
			p.secretSources[s.Name] = source
		}
	}
	return nil
}

// loginFor returns the stored login for the secrets of that name. They share one source, so it must be good
// for each: otherwise a service or prepare could be handed the value that the agent only has brokered.
func (p *personal) loginFor(name string) (source plan.SecretSource, found bool, err error) {
	for _, s := range p.Plan().AllSecrets() {
		if s.Name != name {
			continue
		}
		if source, found, err = login.In(p.dirs.State).Source(s); err != nil || !found {
			return plan.SecretSource{}, false, err
		}
	}
	return source, found, nil
}

// resolveMounts checks all of the Plan's mounts against this host, and shows the warnings that are new.
func (p *personal) resolveMounts(ctx context.Context, depth compiler.MountDepth) error {
	sources, diags, err := p.Mounts(ctx, p.mountCheck(depth))
	if err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(diags), func(d diag.Diagnostic) bool {
		return slices.ContainsFunc(p.mountWarnings, func(shown diag.Diagnostic) bool {
			return shown.Severity == d.Severity && shown.Message == d.Message
		})
	})
	if err := fresh.Err(); err != nil {
		return err
	}
	p.options.warn(fresh)
	p.mountSources = sources
	p.mountWarnings = diags
	return nil
}

// job lowers the Plan for a target, with all that the runner needs to know of this host. Its mounts must have been resolved for a start.
func (p *personal) job(ctx context.Context, t targets.Target) (runner.Job, error) {
	if err := p.requirePolicy(ctx, t.Name); err != nil {
		return runner.Job{}, err
	}
	a, err := targets.Lower(p.planToLower(), t)
	if err != nil {
		return runner.Job{}, err
	}
	return runner.Job{
		Artifact:      a,
		MountSources:  p.mountSources,
		SecretSources: p.secretSources,
		TLSOnly:       p.policy.BoundSecrets(p.Spec),
		DeniedHosts:   p.policy.DeniedHosts(),
		MayUseLogin:   p.MayUseLogin,
		KernelSource:  p.KernelSource(),
		NPMRegistry:   registryFor(p.NPMRegistry(), p.Plan().Agent),
		OneOff:        p.oneOffToKeep(),
		Terms:         p.options.terms(),
		Spec:          p.Path(),
		Lock:          p.LockPath(),
		SetupTargets:  slices.DeleteFunc(targets.All(), func(t targets.Target) bool { return !p.policy.AllowsTarget(t.Name) }),
		// A work tree that is not trusted with the spec is not trusted with later runs' caches either.
		Foreign: p.options.Revision != "",
		Stderr:  p.options.Progress,
	}, nil
}

// provides reports whether the sandbox's variable of that name seems to have a value to come from.
func (p *personal) provides(name string) bool {
	source, isSecret := p.secretSources[name]
	switch {
	case !isSecret:
		return true // env sets it
	case source.Env != "":
		return strings.TrimSpace(os.Getenv(source.Env)) != ""
	case source.File != "":
		_, err := os.Stat(source.File)
		return err == nil
	}
	return true
}
