package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/runner"
)

var waitCommand = command{
	name:          "wait",
	arguments:     "[N]",
	summary:       "Wait for a run to end, and exit as it did",
	example:       "agentspec wait 3",
	maxArgs:       1,
	onRuns:        true,
	failureStatus: exitFailure,
	define:        func(flags *pflag.FlagSet) action { return orRemoval(withRun(waitForRun)(flags)) },
}

func waitForRun(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
	err := run.Wait(ctx)
	if run.Info().Temporary && ctx.Err() == nil {
		status, err := removeAwaited(ctx, run, err)
		return cmp.Or(err, error(status))
	}
	if err != nil {
		return err
	}
	summarizeRun(ctx, in, r, run)
	if run.Info().Exit == nil {
		return fmt.Errorf("run %s lost its runner, so its status is not known", run.Info().Name)
	}
	return exitStatus(*run.Info().Exit)
}
