package cli

import (
	"context"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"
)

var initCommand = command{
	name:      "init",
	arguments: "[--image IMAGE] [--agent NAME] [--var NAME=VALUE]",
	summary:   "Write a commented agent.cue that fits this repository",
	example:   "agentspec init --image host",
	define: func(flags *pflag.FlagSet) action {
		var chosen project.InitChoices
		flags.StringVar(&chosen.Image, "image", "", "use this `IMAGE`, and grant nothing for the repository's languages "+
			"(default: from its dev container, Compose file or languages, else host)")
		flags.StringVar(&chosen.Agent, "agent", "", "the agent's `NAME`, or none (default: the first that is installed)")
		pairs := flags.StringArray("var", nil, varUsage)
		return func(ctx context.Context, in invocation) (err error) {
			chosen.Variables, err = parseVars(*pairs)
			if err != nil {
				return err
			}
			return initSpec(ctx, in, chosen)
		}
	},
}

func initSpec(ctx context.Context, in invocation, chosen project.InitChoices) error {
	if in.specFile == "" {
		path, err := project.DefaultPath(ctx, ".")
		if err != nil {
			return err
		}
		in.specFile = relative(path)
	}
	spec, err := project.Init(ctx, in.specFile, chosen, in.options())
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
