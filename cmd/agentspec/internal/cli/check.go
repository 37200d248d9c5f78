package cli

import (
	"context"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"
)

var checkCommand = command{
	name:        "check",
	arguments:   "[--json] [--format text|json|github]",
	summary:     "Validate the spec, offline",
	example:     "agentspec check --json",
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		act := withJSON(flags, "print the diagnostics, and the spec with its defaults filled in", check)
		return withFormat(flags, act, textFormat, jsonFormat, githubFormat)
	},
}

func check(ctx context.Context, in invocation) error {
	path, err := in.specPath(ctx)
	if err != nil {
		return err
	}
	checked, err := project.Check(ctx, path, in.options())
	if err != nil {
		return err
	}
	mistakes := checked.Diagnostics.Err()
	if in.format != jsonFormat {
		if mistakes == nil {
			in.show(checked.Diagnostics)
		}
		return mistakes
	}
	if err := printJSON(checked); err != nil || mistakes == nil {
		return err
	}
	return exitStatus(exitFinding)
}
