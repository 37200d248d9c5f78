package cli

import (
	"context"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"
)

var initCommand = command{
	name:      "init",
	arguments: "[--image IMAGE] [--agent NAME]",
	summary:   "Write a commented agent.cue that fits this repository",
	example:   "agentspec init --image host",
	define: func(flags *pflag.FlagSet) action {
		image := flags.String("image", "", "use this `IMAGE`, and grant nothing for the repository's languages "+
			"(default: from its dev container, Compose file or languages, else host)")
		agent := flags.String("agent", "", "the agent's `NAME`, or none (default: the first that is installed)")
		return func(ctx context.Context, in invocation) error { return initSpec(ctx, in, *image, *agent) }
	},
}

func initSpec(ctx context.Context, in invocation, image, agent string) error {
	if in.specFile == "" {
		path, err := project.DefaultPath(ctx, ".")
		if err != nil {
			return err
		}
		in.specFile = relative(path)
	}
	spec, err := project.Init(ctx, in.specFile, image, agent, in.options())
	if err != nil {
		return err
	}
	showNotes(spec)
	if err := check(ctx, in); err != nil {
		return err
	}
	labelled("next", "read it, then  agentspec run  or  agentspec run -- COMMAND")
	return nil
}
