package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/runner"
)

var execCommand = command{
	name:          "exec",
	arguments:     "[N] [--root|--service NAME] [-- COMMAND...]",
	summary:       "Run a command, or a shell, in the sandbox of a run that is going on",
	example:       "agentspec exec 3 -- git status",
	maxArgs:       1,
	onRuns:        true,
	takesRest:     true,
	failureStatus: exitFailure,
	define: func(flags *pflag.FlagSet) action {
		service := flags.String("service", "", "run it in the sandbox of the service `NAME`")
		root := flags.Bool("root", false, "run it as the sandbox's pretend root, whether or not the spec has sudo")
		return withRun(func(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
			if *root && *service != "" {
				return usagef("give the service  root: true  in the spec", "--root is for the agent's sandbox, so it cannot go with --service")
			}
			configureClipboard(ctx, r)
			// An interrupt is for the command. Any other signal ends this process, and with it the command.
			lasting, end := despiteInterrupt(ctx)
			defer end()
			var status int
			var err error
			if *service != "" {
				status, err = run.ServiceExec(lasting, *service, in.rest, ownStdio)
			} else {
				_, workspace, _ := in.runner(ctx)
				dir, _ := filepath.Rel(workspace, pathBase(workspace))
				exec := run.Exec
				if *root {
					exec = run.RootExec
				}
				status, err = exec(lasting, in.rest, dir, ownStdio)
			}
			if err != nil {
				return err
			}
			return exitStatus(status)
		})(flags)
	},
}
