package project

import (
	"cmp"
	"context"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// chooseTarget returns the job for the first of the listed targets that is installed. With none
// listed, it takes the first of all that is installed, can enforce the job and starts a sandbox here.
func (o Options) chooseTarget(
	ctx context.Context, r *runner.Runner, listed []plan.Target, jobFor func(targets.Target) (runner.Job, error),
) (runner.Job, error) {
	candidates, err := lookupTargets(listed)
	if err != nil {
		return runner.Job{}, err
	}
	if len(listed) == 0 {
		candidates = defaultCandidates()
	}
	var firstRefusal error
	var programs []string
	for i, t := range candidates {
		if missing := host.Missing(artifact.Unseal(t)); len(missing) > 0 {
			debug.Decide(ctx, "skip target", "target", t.Name, "missing", missing[0])
			programs = append(programs, missing[0])
			continue
		}
		job, err := jobFor(t)
		if err == nil {
			err = r.Check(ctx, job)
		}
		if err == nil && len(listed) == 0 && i < len(candidates)-1 {
			if err = o.startsHere(ctx, t, job); err != nil && ctx.Err() == nil {
				o.tellf("warning: target %s starts no sandbox under AppArmor here, so another is taken; agentspec doctor says why", t.Name)
			}
		}
		if err == nil || len(listed) > 0 {
			debug.Decide(ctx, "take target", "target", t.Name)
			return job, err
		}
		debug.Decide(ctx, "skip target", "target", t.Name, "why", err)
		firstRefusal = cmp.Or(firstRefusal, err)
	}
	if firstRefusal != nil {
		return runner.Job{}, firstRefusal
	}
	hint := "install it; " + artifact.Unseal(candidates[0]).Install
	return runner.Job{}, advice.Errorf(hint, "no runtime is installed: this needs %s", text.Join(slices.Compact(programs), "or"))
}

// defaultCandidates returns the targets that are installed. With none, it returns those that could be, so that the error names them.
func defaultCandidates() []targets.Target {
	if found := slices.DeleteFunc(targets.All(), func(t targets.Target) bool { return !Installed(t) || namedOnly(t) }); len(found) > 0 {
		return found
	}
	return slices.DeleteFunc(targets.All(), func(t targets.Target) bool {
		return len(host.Missing(artifact.Unseal(t))) == 0 || namedOnly(t)
	})
}

// namedOnly reports whether a target is never chosen for a spec that lists none.
func namedOnly(t targets.Target) bool { return artifact.Unseal(t).NamedOnly }

// Installed reports whether a target is for this system, and has its programs here.
func Installed(t targets.Target) bool { return host.Available(artifact.Unseal(t)) }
