package main

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/internal/trust"
	"github.com/agentspec/agentspec/runner"
)

var allowCommand = command{
	name: "allow", arguments: "HOST[:PORT]",
	summary: "Let the agent reach a host: in the spec, and in sandboxes that are running",
	example: "agentspec allow api.example.org",
	maxArgs: 1,
	bounded: true,
	define:  func(*pflag.FlagSet) action { return allow },
}

func allow(ctx context.Context, in invocation) error {
	if len(in.args) == 0 {
		return usagef("for example:  agentspec allow api.example.org", "allow needs a host")
	}
	host, port, err := specfile.ParseDestination(in.args[0])
	if err != nil {
		return usageError{err}
	}
	p, err := in.load(ctx, false)
	if err != nil {
		return err
	}
	unpinned, err := p.PinKnown(ctx)
	if err != nil {
		return err
	}
	store, now, err := p.approvals(ctx, unpinned)
	if err != nil {
		return err
	}
	approved, err := approvedPart(store, now, len(now.Grants)+len(unpinned) == 0)
	if err != nil {
		return err
	}
	old, _ := p.OwnRule(host)
	rule, edited, err := p.Allow(ctx, host, port, func(after *specfile.Spec, rule egress.Rule) error {
		if diags, err := p.policy.Check(ctx, after, p.dirs.Home, ""); err != nil || diags.Err() != nil {
			return cmp.Or(err, diags.Err())
		}
		// Naming a host agrees to that host, and not to an address or other ports that the spec gives it.
		agreed := approved.With(egress.Rule{Host: host, Ports: []uint16{port}})
		if old.Host != "" && len(reach.Gains(approved.Run.Egress, egress.Rules{old})) == 0 {
			old.Ports = append(slices.Clone(old.Ports), port)
			agreed = approved.With(old)
		}
		if len(access.Compare(agreed, approved.With(rule)).Only(access.Widened)) == 0 {
			return nil
		}
		return p.askApproval(ctx, approved.With(rule), " asks that the agent may:", p.describe([]grant.Grant{grant.OfRule(rule)}))
	})
	if err != nil {
		return err
	}
	if err := store.Extend(now, rule); err != nil {
		return err
	}
	if err := store.Approve(approved.With(rule)); err != nil {
		return err
	}
	notifyf("the agent may now %s", grant.OfRule(rule).Text)
	if edited {
		details(1, "added to "+p.Plan.Source.File)
		if _, err := os.Stat(p.artifactDir().Path("")); err == nil {
			labelled("next", "agentspec build  to bring the artifacts up to date")
		}
	}
	r, err := runner.New(p.Workspace, notify)
	if err != nil {
		return err
	}
	running, err := r.Allow(ctx, p.Path, rule)
	if len(running) > 0 {
		details(1, "in effect in run "+text.Some(running))
	}
	return err
}

// approvedPart returns the approval to which a host is added: now itself if it needs
// none, else the closest to it, else now without its grants.
func approvedPart(store trust.Store, now access.Summary, needsNone bool) (access.Summary, error) {
	closest, _, err := store.Closest(now)
	switch {
	case needsNone:
		return now, err
	case closest == nil:
		return now.Ungranted(), err
	}
	return *closest, err
}
