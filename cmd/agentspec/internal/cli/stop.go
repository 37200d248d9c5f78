package cli

import (
	"context"

	"github.com/agentspec/agentspec/runner"
)

var stopCommand = command{
	name:      "stop",
	arguments: "[N]",
	summary:   "End a run, and keep its changes",
	example:   "agentspec stop 3",
	maxArgs:   1,
	onRuns:    true,
	define: withRun(func(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
		err := run.Stop(ctx)
		if run.Info().Temporary && ctx.Err() == nil {
			_, err := removeAwaited(ctx, run, err)
			return err
		}
		if err == nil {
			summarizeRun(ctx, in, r, run)
		}
		return err
	}),
}
