package project

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner"
)

// AllowRun gives one run a host, a URL to read or a preset, as [compiler.ParseGrant] reads them. That answers the requests
// which the run holds for it. The grant is recorded with the run and lasts through its resumes, and no other file is written.
//
// It is judged as [Request.OneOff] is: with the run's spec, by the guards, and by the run's policies besides the workspace's own.
func (w *Workspace) AllowRun(ctx context.Context, name, grant string) (Allowed, error) {
	g, err := compiler.ParseGrant(grant)
	if err != nil {
		return Allowed{}, err
	}
	ctx, end := w.options.begin(ctx, "allow")
	defer end()
	run, err := w.runs.Find(name)
	if err != nil {
		return Allowed{}, err
	}
	rules, err := w.judgeGrant(ctx, run, g)
	if err != nil {
		return Allowed{}, err
	}
	if err := run.Allow(ctx, g.Text, rules); err != nil {
		return Allowed{}, err
	}
	allowed := Allowed{Text: describeGrant(g, rules)}
	if g.Preset != "" {
		w.options.tellTakenBack(run, rules)
	}
	if info := run.Info(); info.State.Live() {
		allowed.Running = []string{info.Name}
	}
	return allowed, nil
}

// judgeGrant returns the rules that a grant stands for, unless a resume of the run would be refused with it.
func (w *Workspace) judgeGrant(ctx context.Context, run *runner.Run, g compiler.Grant) (egress.Rules, error) {
	path, terms := run.Terms()
	o := w.options
	o.Revision = terms.Revision
	o.noSpec = terms.NoSpec
	o.Policies = slices.Concat(terms.Policies, o.Policies)
	l, err := open(ctx, path, o)
	if err != nil {
		return nil, err
	}
	if !o.noSpec {
		if _, err := l.PinKnown(ctx); err != nil {
			return nil, err
		}
	}
	agent := run.Info().Agent
	if own := l.Plan().Agent; own != nil && own.Name == agent {
		agent = ""
	}
	spec, err := l.Personalize(ctx, agent, l.fetching(agent))
	if err != nil {
		return nil, err
	}
	all, err := run.OneOff()
	if err != nil {
		return nil, err
	}
	all.Hosts = append(all.Hosts, g.Text)
	if _, _, err := spec.WithOneOff(ctx, all, l.fetching(agent)); err != nil {
		return nil, err
	}
	with, err := l.withGrant(ctx, spec, g.Text)
	if err != nil {
		return nil, err
	}
	if run.Info().State.Live() && g.Preset != "" && !maps.Equal(spec.Plan().PresetEnv, with.Plan().PresetEnv) {
		o.tellf("the variables of preset %s are set when run %s is resumed", g.Preset, run.Info().Name)
	}
	return plan.OneOffRules(with.Plan().Egress), nil
}

// tellTakenBack says which hosts of some rules a run still cannot reach, and reports whether there are any.
func (o Options) tellTakenBack(run *runner.Run, rules egress.Rules) (found bool) {
	for _, r := range rules {
		if run.TookBack(r.Host) {
			o.tellf("%s stays taken back from run %s, until you allow that host to that run alone", r.Host, run.Info().Name)
			found = true
		}
	}
	return found
}

// Deny is [runner.Run.Deny] for the run of that name or, if name is empty, for each that is going on. It returns their names.
// It goes on past a run that fails.
func (w *Workspace) Deny(ctx context.Context, name string, hosts egress.Pattern) (names []string, err error) {
	runs, err := w.namedOrLive(name)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		denyErr := run.Deny(ctx, hosts)
		if denyErr == nil {
			names = append(names, run.Info().Name)
		}
		err = errors.Join(err, denyErr)
	}
	return names, err
}

func (w *Workspace) namedOrLive(name string) ([]*runner.Run, error) {
	if name != "" {
		run, err := w.runs.Find(name)
		return []*runner.Run{run}, err
	}
	runs, err := w.runs.List()
	runs = slices.DeleteFunc(runs, func(run *runner.Run) bool { return !run.Info().State.Live() || run.Info().Of != "" })
	if err == nil && len(runs) == 0 {
		err = advice.Errorf("name a run that has ended, or remove the host from the spec", "no run is going on")
	}
	return runs, err
}

// terms returns what the runs of a project that was opened with o are to remember of that.
func (o Options) terms() runner.Terms {
	terms := runner.Terms{Revision: o.Revision, NoSpec: o.noSpec}
	for _, policy := range o.Policies {
		terms.Policies = append(terms.Policies, fsutil.RealPath(policy))
	}
	return terms
}

// grantable returns the function that says whether the guards and the policy would let r's runs have one more grant.
func (r *Resolved) grantable(ctx context.Context) func(grant string) bool {
	ctx = context.WithoutCancel(ctx) // The runs outlast it.
	return func(grant string) bool {
		r.starting.Lock()
		defer r.starting.Unlock()
		_, _, err := r.spec.WithOneOff(ctx, plan.OneOff{Hosts: []string{grant}}, r.spec.fetching(r.spec.agent))
		return err == nil
	}
}
