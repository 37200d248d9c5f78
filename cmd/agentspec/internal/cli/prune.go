package cli

import (
	"context"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/spf13/pflag"
)

var pruneCommand = command{
	name:      "prune",
	arguments: "[--all]",
	summary:   "Drop finished runs, and images, snapshots and caches that have not been used lately",
	example:   "agentspec prune --all",
	define: func(flags *pflag.FlagSet) action {
		all := flags.Bool("all", false, "in every workspace, drop all that is neither in use nor unapplied work")
		return func(ctx context.Context, in invocation) error {
			w, err := in.workspace(ctx)
			if err != nil {
				return err
			}
			how := runner.DefaultPruning()
			how.Runs = true
			if *all {
				how = runner.Pruning{}
			}
			done, err := w.Runs().Prune(ctx, how)
			notifyf("dropped %s, %s, %s and %s", text.Count(done.Runs, "run"), text.Count(done.Images, "image"),
				text.Count(done.Snapshots, "snapshot"), text.Count(done.Caches, "cache"))
			if done.Kept > 0 {
				details(1, "for a run that was kept,  agentspec apply N --again  brings its work back, and  agentspec discard N  drops it")
			}
			notifyUnapplied(w.Runs())
			if *all {
				notifyKeptElsewhere(in, w)
			}
			return err
		}
	},
}
