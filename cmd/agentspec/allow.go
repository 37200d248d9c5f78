package main

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner"
)

var allowCommand = command{
	name: "allow", arguments: "HOST[:PORT]",
	summary: "Let the agent reach a host: in the spec, and in sandboxes that are running",
	example: "agentspec allow api.example.org",
	maxArgs: 1,
	define:  func(*pflag.FlagSet) action { return allow },
}

func allow(ctx context.Context, in invocation) error {
	if len(in.args) == 0 {
		return usagef("for example:  agentspec allow api.example.org", "allow needs a host")
	}
	host, port, err := compiler.ParseDestination(in.args[0])
	if err != nil {
		return usageError{err}
	}
	p, err := in.load(ctx, false)
	if err != nil {
		return err
	}
	old, _ := p.OwnRule(host)
	rule, edited, err := p.Allow(ctx, host, port, func(rule egress.Rule) error {
		// Naming a host agrees to that host, and not to an address or other ports that the spec gives it.
		if (egress.Rule{Host: host, Ports: []uint16{port}}).Covers(rule) {
			return nil
		}
		if old.Ports = append(slices.Clone(old.Ports), port); old.Covers(rule) {
			rule, _ = p.OwnRule(host)
		}
		return p.requireApprovalOf(ctx, []plan.Grant{plan.GrantOf(rule)})
	})
	if err != nil {
		return err
	}
	grant := plan.GrantOf(rule)
	if err := p.approvals().Add(grant); err != nil {
		return err
	}
	notifyf("the agent may now %s", grant.Text)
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
