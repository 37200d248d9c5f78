package cli

import (
	"context"

	"github.com/agentspec/agentspec/compiler"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/text"
)

var allowCommand = command{
	name:        "allow",
	arguments:   "HOST[:PORT]",
	summary:     "Let the agent reach a host: in the spec, and in sandboxes that are running",
	example:     "agentspec allow api.example.org",
	maxArgs:     1,
	takesPolicy: true,
	define:      func(*pflag.FlagSet) action { return allow },
}

func allow(ctx context.Context, in invocation) error {
	if len(in.args) == 0 {
		return usagef("for example:  agentspec allow api.example.org", "allow needs a host")
	}
	host, port, err := compiler.ParseDestination(in.args[0])
	if err != nil {
		return usageError{err}
	}
	p, err := in.open(ctx)
	if err != nil {
		return err
	}
	allowed, err := p.Allow(ctx, host, port)
	if allowed.Text == "" {
		return err
	}
	notify("the agent may now " + allowed.Text)
	if allowed.Edited != "" {
		details(1, "added to "+allowed.Edited)
	}
	if allowed.Stale {
		labelled("next", in.buildLine()+"  to bring the artifacts up to date")
	}
	if len(allowed.Running) > 0 {
		details(1, "in effect in run "+text.Some(allowed.Running))
	}
	return err
}
