package cli

import (
	"context"

	"github.com/spf13/pflag"
)

var discardCommand = command{
	name:      "discard",
	arguments: "[N]",
	summary:   "Drop a run and its changes, or a batch and its runs",
	example:   "agentspec discard 3",
	maxArgs:   1,
	onRuns:    true,
	define: func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			r, _, err := in.runner(ctx)
			if err != nil {
				return err
			}
			if was, err := discardBatch(ctx, in); was || err != nil {
				return err
			}
			run, err := chooseRun(r, in.argument(), "discard")
			if err != nil {
				return err
			}
			if err := run.Discard(ctx); err != nil {
				return err
			}
			notifyf("discarded run %s", run.Info().Name)
			notifyUnapplied(r)
			return nil
		}
	},
}

// discardBatch discards the batch that the user named, and reports whether there was such a batch.
func discardBatch(ctx context.Context, in invocation) (bool, error) {
	w, err := in.workspace(ctx)
	if err != nil {
		return false, err
	}
	b, err := w.FindBatch(in.argument())
	if b == nil {
		return false, err
	}
	if err = b.Discard(ctx); err == nil {
		notifyf("discarded batch %s and its runs", b.Name())
	}
	return true, err
}
