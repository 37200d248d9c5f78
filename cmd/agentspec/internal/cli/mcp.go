package cli

import (
	"context"
	"os"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/mcp"
	"github.com/agentspec/agentspec/project"
)

var mcpCommand = command{
	name:        "mcp",
	arguments:   "[--all-runs] [--jobs N]",
	summary:     "Serve MCP on standard input and output, so that an agent on this machine can hand work to sandboxes",
	example:     "agentspec mcp -f ~/src/app/agent.cue",
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		all := flags.Bool("all-runs", false, "let it reach every run of the workspace, and not only those that it has started")
		jobs := flags.Int("jobs", project.DefaultJobs, "let it have `N` runs going on at a time")
		return func(ctx context.Context, in invocation) error {
			if *jobs < 1 || *jobs > maxJobs {
				return usagef("for example:  agentspec mcp --jobs 8", "--jobs must be from 1 to %d", maxJobs)
			}
			spec, err := in.specPath(ctx)
			if err != nil {
				return err
			}
			options := mcp.Options{
				Spec: spec, Policies: in.policies, AllRuns: *all, Jobs: *jobs,
				Version: ownProvenance().Version, Notify: in.notice, Logger: in.logger,
			}
			return mcp.Serve(ctx, os.Stdin, os.Stdout, options)
		}
	},
}
