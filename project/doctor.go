package project

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/targets"
)

// A Diagnosis says whether a target works on this host.
type Diagnosis struct {
	Target   plan.Target `json:"target"`
	Works    bool        `json:"works"`
	Default  bool        `json:"default"`         // it is the first that works and need not be named
	Tried    bool        `json:"tried"`           // a sandbox was started to find that out
	Found    string      `json:"found,omitempty"` // its engine, or its program
	Version  string      `json:"version,omitempty"`
	Problems []Problem   `json:"problems"` // if it works, they only narrow what it can do
}

// A Problem is what stands in a target's way, and what to type.
type Problem struct {
	Why string `json:"why"`
	Fix string `json:"fix"`
}

// Doctor diagnoses some targets, all at once. It starts an empty sandbox on each that seems to work and needs no spec.
func Doctor(ctx context.Context, list []targets.Target, o Options) []Diagnosis {
	ctx, end := o.begin(ctx, "doctor")
	defer end()
	policy, policyErr := compiler.LoadPolicy(ctx, o.Policies...)
	all := make([]Diagnosis, len(list))
	var asking sync.WaitGroup
	for i, t := range list {
		asking.Go(func() {
			found := host.Diagnose(ctx, artifact.Unseal(t))
			all[i] = Diagnosis{Target: t.Name, Works: found.Works, Found: found.Found, Version: found.Version, Problems: []Problem{}}
			for _, p := range found.Problems {
				all[i].Problems = append(all[i].Problems, Problem(p))
			}
			if found.Works && policyErr == nil && policy.AllowsTarget(t.Name) {
				all[i].try(ctx, t, o)
			}
		})
	}
	asking.Wait()
	for i, t := range list {
		if all[i].Default = all[i].Works && !namedOnly(t); all[i].Default {
			break
		}
	}
	return all
}

// try starts a sandbox with an image. If that fails, the target may still run the host's own programs.
func (d *Diagnosis) try(ctx context.Context, t targets.Target, o Options) {
	hosted := artifact.Unseal(t).Hosted
	var err error
	if d.Tried, err = o.trySandbox(ctx, t, hosted); err == nil {
		return
	}
	problem := problemOf(err, t)
	d.Works = false
	if !hosted {
		tried, err := o.trySandbox(ctx, t, true)
		if d.Works = tried && err == nil; d.Works {
			problem.Why = `only image "host" runs: ` + problem.Why
		}
	}
	d.Problems = slices.Insert(d.Problems, 0, problem)
}

// problemOf describes a sandbox that did not start, with the runtime's last words.
func problemOf(err error, t targets.Target) Problem {
	p := Problem{Why: err.Error(), Fix: "see docs/targets.md for what it needs"}
	if a, ok := errors.AsType[*advice.Error](err); ok {
		p.Why = strings.Join(append([]string{p.Why}, a.Details[max(0, len(a.Details)-2):]...), ": ")
		p.Fix = a.Hint
	}
	restricted, ok := errors.AsType[*advice.Error](host.Local.AppArmor())
	if ok && slices.Contains(artifact.Unseal(t).Needs, artifact.UserNamespaces) {
		p.Fix = restricted.Err.Error() + " here: " + restricted.Hint
	}
	return p
}

// BugReport returns diagnoses and the facts of this machine as one block of Markdown, without the names of the user
// and the machine, the home's path, and addresses. version is agentspec's.
func BugReport(ctx context.Context, version string, diagnoses []Diagnosis) string {
	lines := append([]string{"agentspec: " + version}, host.Local.Facts(ctx)...)
	for _, d := range diagnoses {
		lines = append(lines, fmt.Sprintf("%s: works %v, tried %v, version %q", d.Target, d.Works, d.Tried, d.Version))
		for _, p := range d.Problems {
			lines = append(lines, "  "+text.Escape(p.Why))
		}
	}
	return "````\n" + host.Redact(strings.Join(lines, "\n")) + "\n````\n"
}

// Guest returns the real path of the agentspec-guest that a run would use, or "" if there is none.
func Guest() string { return host.OwnPrograms()[1] }
