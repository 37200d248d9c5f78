package project

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project/internal/trust"
)

// Allowed is what [Project.AllowInSpec] or its like has done.
type Allowed struct {
	// Text says what the agent may now do, as in "reach a.example on port 443".
	Text string
	// Edited names the spec or config.cue if the grant had to be added to it.
	Edited string
	// Stale says that the checked-in artifacts now need building again.
	Stale bool
	// Running names the runs in which the host can now be reached.
	Running []string
}

// AllowInSpec lets the agent reach a host, read a URL or use a preset, as [compiler.ParseGrant] reads it: in the spec, in the
// user's approvals and in sandboxes that are running. It approves that and nothing else. If the spec would give the host more,
// such as an address, it asks for approval. It does so even with [Options.Trust], since the answer is recorded.
func (p *Project) AllowInSpec(ctx context.Context, grant string) (Allowed, error) {
	g, err := compiler.ParseGrant(grant)
	if err != nil {
		return Allowed{}, err
	}
	return p.allow(ctx, g, inSpec)
}

// AllowForUser is [Project.AllowInSpec] with the spec untouched. The grant goes in the user's config.cue, for the spec's directory.
func (p *Project) AllowForUser(ctx context.Context, grant string) (Allowed, error) {
	g, err := compiler.ParseGrant(grant)
	if err != nil {
		return Allowed{}, err
	}
	return p.allow(ctx, g, inConfig)
}

// A grantPlace is the file in which a grant is kept.
type grantPlace int

const (
	inSpec grantPlace = iota
	inConfig
)

func (p *Project) allow(ctx context.Context, g compiler.Grant, place grantPlace) (Allowed, error) {
	l, err := p.useToWrite(ctx)
	if err != nil {
		return Allowed{}, err
	}
	ctx, end := p.options.begin(ctx, "allow")
	defer end()
	unpinned, err := l.PinKnown(ctx)
	if err != nil {
		return Allowed{}, err
	}
	spec := l.asCheckedIn()
	store, now, err := spec.approvals(ctx, unpinned)
	if err != nil {
		return Allowed{}, err
	}
	approved := now
	if len(now.Grants)+len(unpinned) > 0 {
		if approved, err = approvedPart(store, now); err != nil {
			return Allowed{}, err
		}
	}
	a, err := l.draftAddition(ctx, g, place)
	if err != nil {
		return Allowed{}, err
	}
	if err := a.keepsTo(ctx, l.policy); err != nil {
		return Allowed{}, err
	}
	if g.Preset == "" {
		if err := spec.approveRule(ctx, approved, a.Edit, g); err != nil {
			return Allowed{}, err
		}
	}
	// The text that is about to be written is made from the one that was opened.
	if _, err := p.reopen(ctx); err != nil {
		return Allowed{}, err
	}
	if err := a.Write(); err != nil {
		return Allowed{}, err
	}
	p.text = a.After.Plan().Source.Lines
	if err := store.Extend(now, a.rules...); err != nil {
		return Allowed{}, err
	}
	if err := store.Approve(approved.With(a.rules...)); err != nil {
		return Allowed{}, err
	}
	allowed := Allowed{Text: describeGrant(g, a.rules), Edited: a.File}
	if place == inSpec && a.File != "" {
		_, absent := os.Stat(l.artifactDir().Path(""))
		allowed.Stale = absent == nil
	}
	allowed.Running, err = l.giveToLiveRuns(ctx, a)
	return allowed, err
}

// An addition is a grant on its way into a file.
type addition struct {
	*compiler.Edit
	rules egress.Rules
	specs []*compiler.Spec // with the grant, as a policy must judge them
}

func (l *loaded) draftAddition(ctx context.Context, g compiler.Grant, place grantPlace) (addition, error) {
	var a addition
	var err error
	if place == inSpec {
		a.Edit, err = l.EditSpec(ctx, g)
	} else {
		a.Edit, err = l.EditConfig(ctx, g, l.fetching(""))
	}
	if err != nil {
		return a, err
	}
	a.specs = []*compiler.Spec{a.After}
	if g.Preset == "" {
		a.rules = egress.Rules{a.Rule}
		return a, nil
	}
	// To name a preset is to agree to the user's own mirror. The lock or the image could name any host, so a run asks about theirs.
	with, err := l.withGrant(ctx, l.Spec, g.Text)
	if err != nil && ctx.Err() == nil {
		l.options.tellf("this machine has no mirror for preset %s, so the next run pins the image's and asks about it", g.Preset)
		return a, nil
	}
	if err != nil {
		return a, err
	}
	a.specs = append(a.specs, with)
	a.rules = plan.OneOffRules(with.Plan().Egress)
	return a, nil
}

// withGrant returns spec with one more grant, which has passed the guards and not yet the policy.
func (l *loaded) withGrant(ctx context.Context, spec *compiler.Spec, grant string) (*compiler.Spec, error) {
	how := l.fetching("")
	how.Policy = compiler.Policy{}
	with, _, err := spec.WithOneOff(ctx, plan.OneOff{Hosts: []string{grant}}, how)
	return with, err
}

func (a addition) keepsTo(ctx context.Context, policy compiler.Policy) error {
	for _, spec := range a.specs {
		violations, err := policy.Check(ctx, spec, "")
		if err != nil {
			return err
		}
		if err := violations.Err(); err != nil {
			return err
		}
	}
	return nil
}

// giveToLiveRuns adds rules to the spec's runs that are going on, and names them. Each is held to the policies that it was started with.
func (l *loaded) giveToLiveRuns(ctx context.Context, a addition) (names []string, err error) {
	r, err := l.options.runner(l.WorkspaceRoot())
	if err != nil {
		return nil, err
	}
	runs, err := r.List()
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		info := run.Info()
		spec, terms := run.Terms()
		if !info.State.Live() || spec != l.Path() || len(a.rules) == 0 {
			continue
		}
		policy, err := compiler.LoadPolicy(ctx, terms.Policies...)
		if err != nil || a.keepsTo(ctx, policy) != nil {
			l.options.tellf("run %s does not get it: it was started under the policy %s", info.Name, text.Some(terms.Policies))
			continue
		}
		if err := run.Allow(ctx, "", a.rules); err != nil {
			return names, fmt.Errorf("cannot tell run %s: %w", info.Name, err)
		}
		if !l.options.tellTakenBack(run, a.rules) {
			names = append(names, info.Name)
		}
	}
	return names, nil
}

// describeGrant says what the agent may do by a grant that stands for some rules.
func describeGrant(g compiler.Grant, rules egress.Rules) string {
	if g.Preset == "" {
		return grant.OfRule(rules[0]).Text
	}
	var hosts []string
	for _, r := range rules {
		hosts = append(hosts, string(r.Host))
	}
	if len(hosts) == 0 {
		return "fetch by preset " + g.Preset
	}
	return fmt.Sprintf("fetch from %s, by preset %s", text.Join(slices.Compact(hosts), "and"), g.Preset)
}

// approvedPart returns the approval to which a host is added: the closest to now, or else now without its grants.
func approvedPart(store trust.Store, now access.Summary) (access.Summary, error) {
	closest, _, err := store.Closest(now)
	if closest == nil {
		return now.Ungranted(), err
	}
	return *closest, err
}

// approveRule asks about an edit's rule unless the user has agreed to all of it. Naming a host
// agrees to that host, and not to an address, other ports or other requests that the file gives it.
func (p *personal) approveRule(ctx context.Context, approved access.Summary, e *compiler.Edit, g compiler.Grant) error {
	agreed := egress.Rule{Host: g.Host}
	if e.Was.Host != "" && len(reach.Gains(approved.Run.Egress, egress.Rules{e.Was})) == 0 {
		agreed = e.Was
	}
	if agreed.Ports == nil || !agreed.Open() {
		agreed.Requests = slices.Concat(agreed.Requests, g.Requests)
	}
	agreed.Ports = append(slices.Clone(agreed.Ports), g.Port)
	whole := approved.With(e.Rule)
	if len(access.Compare(approved.With(agreed), whole).Only(access.Widened)) == 0 {
		return nil
	}
	return p.options.ask(ctx, p.question(whole, []grant.Grant{grant.OfRule(e.Rule)}))
}
