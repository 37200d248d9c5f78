package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/agentspec/agentspec/runner"
)

var attachCommand = command{
	name:          "attach",
	arguments:     "[N]",
	summary:       "Show a run that was started with -d, and type to it; Ctrl-] detaches",
	example:       "agentspec attach 3",
	maxArgs:       1,
	onRuns:        true,
	failureStatus: exitFailure,
	define: withRun(func(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
		configureClipboard(ctx, r)
		detached, err := run.Attach(ctx, ownStdio)
		if err == nil && detached {
			fmt.Fprintln(os.Stderr)
			notifyf("detached; run %s goes on", run.Info().Name)
		}
		if err != nil || detached {
			return err
		}
		return waitForRun(ctx, in, r, run)
	}),
}
