package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// removeRun drops a run that was started with --rm and has ended, says what went with it, and returns its exit status.
func removeRun(ctx context.Context, run *runner.Run) (exitStatus, error) {
	ctx = context.WithoutCancel(ctx)
	summarizeFlags(run.Info())
	summarizeNetwork(ctx, run)
	removal, err := run.Remove(ctx)
	if err != nil {
		return 0, err
	}
	summarizeRemoval(removal)
	return exitStatus(removal.Exit), nil
}

// removeAwaited is [removeRun] after waiting for another process's run. The wait fails if that process was first to remove it.
func removeAwaited(ctx context.Context, run *runner.Run, waitErr error) (exitStatus, error) {
	status, err := removeRun(ctx, run)
	if err != nil {
		return 0, cmp.Or(waitErr, err)
	}
	return status, nil
}

func summarizeRemoval(removal runner.Removal) {
	notifyTokens(removal.Tokens)
	for _, tree := range removal.Trees {
		subject := "removed run " + removal.Name
		if tree.Of != "" {
			subject = "removed its copy of " + tree.Of
		}
		files := text.Count(tree.Files, "file")
		switch tree.State {
		case runner.Unrecorded:
			notifyf("%s, with changes that could not be recorded", subject)
		case runner.Applied:
			notifyf("%s; its changes to %s have been applied", subject, files)
		case runner.Unapplied:
			notifyf("%s, and with it its changes to %s", subject, files)
			lines := changeLines(tree.Changes[:min(len(tree.Changes), summaryFiles)])
			if more := tree.Files - len(lines); more > 0 {
				lines = append(lines, fmt.Sprintf("and %d more", more))
			}
			details(len(lines), lines...)
		default:
			notifyf("%s, which changed nothing", subject)
		}
	}
}

// orRemoval has a command that waits for a run give the end of one that --rm has dropped already.
func orRemoval(act action) action {
	return func(ctx context.Context, in invocation) error {
		failure := act(ctx, in)
		if _, gone := errors.AsType[*runner.NotFoundError](failure); !gone {
			return failure
		}
		r, _, err := in.runner(ctx)
		if err != nil {
			return err
		}
		removal, found := r.FindRemoval(in.argument())
		if !found {
			return failure
		}
		summarizeRemoval(removal)
		return exitStatus(removal.Exit)
	}
}
