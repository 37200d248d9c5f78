package cli

import (
	"context"

	"github.com/spf13/pflag"
)

var lockCommand = command{
	name:        "lock",
	summary:     "Pin the spec's images, agent and mirrors anew in agent.lock, or only those that you name",
	arguments:   "[image | agent | kernel | SERVICE | PRESET | FEATURE]...",
	example:     "agentspec lock agent",
	maxArgs:     100,
	takesPolicy: true,
	define: func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			p, err := in.open(ctx)
			if err != nil {
				return err
			}
			return p.Lock(ctx, in.args...)
		}
	},
}
