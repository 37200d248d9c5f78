package cli

import (
	"context"
	"math"
	"os"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/pager"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
)

var suggestCommand = command{
	name:        "suggest",
	arguments:   "[N...] [--unused]",
	summary:     "Print a patch to the spec that allows what runs were denied, or drops what they never used",
	example:     "agentspec suggest 3",
	maxArgs:     math.MaxInt,
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		unused := flags.Bool("unused", false, "propose to drop the grants that those runs have not used")
		return func(ctx context.Context, in invocation) error {
			p, err := in.open(ctx)
			if err != nil {
				return err
			}
			suggest := p.Suggest
			if *unused {
				suggest = p.SuggestUnused
			}
			s, err := suggest(ctx, in.args...)
			if err != nil {
				return err
			}
			if err := printPatch(s.Patch); err != nil {
				return err
			}
			explainSuggestion(s, *unused)
			return nil
		}
	},
}

func printPatch(patch []byte) error {
	if !isTerminal(os.Stdout) {
		_, err := os.Stdout.Write(patch)
		return err
	}
	painter := pager.NewPatchWriter(os.Stdout, palette(os.Stdout))
	defer painter.Flush()
	_, err := painter.Write(patch)
	return err
}

func explainSuggestion(s project.Suggestion, unused bool) {
	runs := text.Count(len(s.Runs), "run")
	switch {
	case len(s.Changes) > 0:
		notifyf("from the logs of %s, this patch would:", runs)
		details(len(s.Changes), s.Changes...)
	case unused:
		notifyf("nothing to drop, from the logs of %s", runs)
	default:
		notifyf("nothing to allow, from the logs of %s", runs)
	}
	if len(s.LeftOut) > 0 {
		notify("left out:")
		details(maxDetails, s.LeftOut...)
	}
	if len(s.Changes) == 0 {
		return
	}
	if !unused {
		notify("the agent chose these hosts and paths, and a prompt injection may have chosen for it; keep only what you recognize")
	}
	labelled("next", "pipe this command to  git apply  then  agentspec review  and  agentspec trust")
}
