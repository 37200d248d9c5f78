package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/project"
)

var adoptCommand = command{
	name:      "adopt",
	arguments: "WORKSPACE",
	summary:   "Take over the runs of a workspace that is gone, as after a move to another disk",
	example:   "agentspec adopt ~/old/path",
	maxArgs:   1,
	define:    func(*pflag.FlagSet) action { return adopt },
}

func adopt(ctx context.Context, in invocation) error {
	if in.argument() == "" {
		return usagef("give its old path, or its id from  agentspec ls --all", "adopt needs a workspace")
	}
	w, err := in.workspaceOfSpec(ctx)
	if err != nil {
		return err
	}
	gone, err := project.LookupWorkspace(in.argument(), in.options())
	if err != nil {
		return err
	}
	if err := w.Runs().Adopt(gone.Runs()); err != nil {
		return err
	}
	notifyf("the runs of what was at %s are now those of %s", gone.Dir(), w.Dir())
	return nil
}
