package project

import (
	"context"
	"os"
	"slices"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/project/internal/trust"
)

// Allowed is what [Project.Allow] has done.
type Allowed struct {
	// Text says what the agent may now do, as in "reach a.example on port 443".
	Text string
	// Edited names the spec if the host had to be added to it.
	Edited string
	// Stale says that the checked-in artifacts now need building again.
	Stale bool
	// Running names the runs in which the host can now be reached.
	Running []string
}

// Allow lets the agent reach a host on a port: in the spec, in the user's approvals and in sandboxes that are running.
// It approves that and nothing else. If the spec would give the host more, such as an address, it asks for
// approval. It does so even with [Options.Trust], since the answer is recorded.
func (p *Project) Allow(ctx context.Context, host egress.Pattern, port uint16) (Allowed, error) {
	host, err := egress.ParsePattern(string(host))
	if err != nil {
		return Allowed{}, err
	}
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
	var text []string
	rule, edited, err := l.Allow(ctx, host, port, func(after *compiler.Spec, rule egress.Rule) error {
		if err := l.with(after).requirePolicy(ctx, ""); err != nil {
			return err
		}
		if err := spec.approveRule(ctx, approved, rule, port); err != nil {
			return err
		}
		// The text that is about to be written is made from the one that was opened.
		if _, err := p.reopen(ctx); err != nil {
			return err
		}
		text = after.Plan().Source.Lines
		return nil
	})
	if err != nil {
		return Allowed{}, err
	}
	p.text = text
	if err := store.Extend(now, rule); err != nil {
		return Allowed{}, err
	}
	if err := store.Approve(approved.With(rule)); err != nil {
		return Allowed{}, err
	}
	allowed := Allowed{Text: grant.OfRule(rule).Text}
	if edited {
		_, absent := os.Stat(l.artifactDir().Path(""))
		allowed.Edited = l.Plan().Source.File
		allowed.Stale = absent == nil
	}
	r, err := p.options.runner(l.WorkspaceRoot())
	if err != nil {
		return allowed, err
	}
	allowed.Running, err = r.Allow(ctx, l.Path(), rule)
	return allowed, err
}

// approvedPart returns the approval to which a host is added: the closest to now, or else now without its grants.
func approvedPart(store trust.Store, now access.Summary) (access.Summary, error) {
	closest, _, err := store.Closest(now)
	if closest == nil {
		return now.Ungranted(), err
	}
	return *closest, err
}

// approveRule asks about a rule unless the user has agreed to all of it. Naming a host
// agrees to that host, and not to an address or other ports that the spec gives it.
func (p *personal) approveRule(ctx context.Context, approved access.Summary, rule egress.Rule, port uint16) error {
	agreed := approved.With(egress.Rule{Host: rule.Host, Ports: []uint16{port}})
	if old, exists := p.OwnRule(rule.Host); exists && len(reach.Gains(approved.Run.Egress, egress.Rules{old})) == 0 {
		old.Ports = append(slices.Clone(old.Ports), port)
		agreed = approved.With(old)
	}
	if len(access.Compare(agreed, approved.With(rule)).Only(access.Widened)) == 0 {
		return nil
	}
	return p.options.ask(ctx, p.question(approved.With(rule), []grant.Grant{grant.OfRule(rule)}))
}
