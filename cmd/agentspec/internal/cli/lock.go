package cli

import (
	"context"

	"github.com/spf13/pflag"
)

var lockCommand = command{
	name:        "lock",
	summary:     "Pin what the spec's images, agent and mirrors are now in agent.lock",
	example:     "agentspec lock",
	takesPolicy: true,
	define: func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			p, err := in.open(ctx)
			if err != nil {
				return err
			}
			return p.Lock(ctx)
		}
	},
}
