package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/runner"
)

var waitCommand = command{
	name:          "wait",
	arguments:     "[N] [--for end|idle] [--timeout D]",
	summary:       "Wait for a run to end, and exit as it did; or for its agent to be idle",
	example:       "agentspec wait 3",
	maxArgs:       1,
	onRuns:        true,
	failureStatus: exitFailure,
	define: func(flags *pflag.FlagSet) action {
		var f waitFlags
		flags.StringVar(&f.until, "for", untilEnd, "wait for `EVENT`: the run's end, or idle, when its agent waits for you")
		flags.DurationVar(&f.timeout, "timeout", 0, "give up after `D`, such as 10m, with status 124; the run goes on")
		wait := orRemoval(withRun(f.wait)(flags))
		return func(ctx context.Context, in invocation) error {
			if f.until != untilEnd && f.until != untilIdle {
				return usagef("it takes end or idle", "--for cannot be %q", f.until)
			}
			if flags.Changed("timeout") && f.timeout <= 0 {
				return usagef("for example:  agentspec wait --timeout 10m", "--timeout must be more than 0")
			}
			return wait(ctx, in)
		}
	},
}

// The values of --for.
const (
	untilEnd  = "end"
	untilIdle = "idle"
)

// exitTimedOut is the status of timeout(1).
const exitTimedOut = 124

type waitFlags struct {
	until   string
	timeout time.Duration
}

func (f *waitFlags) wait(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
	waiting := ctx
	if f.timeout > 0 {
		limited, cancel := context.WithTimeout(ctx, f.timeout)
		defer cancel()
		waiting = limited
	}
	await := run.Wait
	if f.until == untilIdle {
		await = run.WaitIdle
	}
	err := await(waiting)
	info := run.Info()
	switch {
	case err != nil && ctx.Err() == nil && waiting.Err() != nil:
		notifyf("gave up after %v; run %s is still %s", f.timeout, info.Name, cmp.Or(string(info.Activity), string(info.State)))
		return exitStatus(exitTimedOut)
	case err == nil && info.Activity == runner.Waiting:
		notifyf("run %s is waiting for you", info.Name)
		if info.Message != "" {
			details(1, info.Message)
		}
		return nil
	}
	return reportEnd(ctx, in, r, run, err)
}

func waitForRun(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
	err := run.Wait(ctx)
	return reportEnd(ctx, in, r, run, err)
}

// reportEnd summarizes a run and returns its status. err is what came of waiting for its end.
func reportEnd(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run, err error) error {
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
