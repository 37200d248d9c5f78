package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

var undoCommand = command{
	name:      "undo",
	arguments: "[N] [--3way] [--dry-run]",
	summary:   "Take back the last apply, around your later edits: all of it, or none",
	example:   "agentspec undo 3",
	maxArgs:   1,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		var o runner.UndoOptions
		flags.BoolVar(&o.ThreeWay, "3way", false, "where your later edits overlap, leave conflict markers and exit with 1")
		flags.BoolVar(&o.DryRun, "dry-run", false, "say what would be taken back, and write nothing")
		return func(ctx context.Context, in invocation) error { return undo(ctx, in, o) }
	},
}

func undo(ctx context.Context, in invocation, o runner.UndoOptions) error {
	r, _, err := in.runner(ctx)
	if err != nil {
		return err
	}
	run, err := runToUndo(r, in.argument())
	if err != nil {
		return err
	}
	name := run.Info().Name
	result, err := run.Undo(ctx, o)
	if refusal, ok := errors.AsType[*runner.UndoConflictError](err); ok {
		hint := "add  --3way  for conflict markers; a file that you move aside first comes back as it was before the apply"
		if o.ThreeWay {
			hint = "markers cannot express that; move those files aside, and run  agentspec undo " + name + " --3way"
		}
		return &advice.Error{Err: err, Details: conflictLines(refusal.Conflicts), Hint: hint}
	}
	if err != nil {
		return err
	}
	reportUndo(result, name, o.DryRun)
	if len(result.Unresolved) > 0 {
		reportUnresolved(result.Unresolved, o.DryRun)
		return exitStatus(exitFinding)
	}
	return nil
}

// runToUndo finds the run that was applied last, unless one is named.
func runToUndo(r *runner.Runner, name string) (*runner.Run, error) {
	if name != "" {
		return r.Find(name)
	}
	runs, err := r.List()
	if err != nil {
		return nil, err
	}
	runs = slices.DeleteFunc(runs, func(run *runner.Run) bool { return run.LastApplied().IsZero() })
	if len(runs) == 0 {
		return nil, advice.Errorf("see its runs with  agentspec ls", "this workspace has no apply to undo")
	}
	return slices.MaxFunc(runs, func(a, b *runner.Run) int { return a.LastApplied().Compare(b.LastApplied()) }), nil
}

func reportUndo(result runner.UndoResult, run string, dryRun bool) {
	if result.Branch != "" {
		reportBranchUndo(result, run, dryRun)
		return
	}
	if len(result.Files) == 0 {
		reportEmptyUndo("the last apply of run "+run+" wrote nothing, since your work tree had its changes already", dryRun)
		return
	}
	what := fmt.Sprintf("%s that run %s applied at %s",
		text.Count(len(result.Files), "file"), run, result.Applied.Local().Format(time.Stamp))
	if dryRun {
		notify("would take back " + what)
		for _, path := range result.Files {
			fmt.Println(text.Escape(text.Name(path)))
		}
		return
	}
	notify("took back " + what)
	if len(result.Merged) > 0 {
		details(1, "your later edits are kept in "+text.Some(result.Merged))
	}
	if result.DroppedCaches {
		details(1, "later runs start without the caches that it saved")
	}
	details(1, "the run still has those changes; bring them back with  agentspec apply "+run)
}

// reportEmptyUndo says why an undo changes only the run's record.
func reportEmptyUndo(why string, dryRun bool) {
	notify(why)
	if dryRun {
		details(1, "its changes would only count as unapplied again")
		return
	}
	details(1, "its changes count as unapplied again, and nothing else was changed")
}

func reportBranchUndo(result runner.UndoResult, run string, dryRun bool) {
	if result.AlreadyUndone {
		reportEmptyUndo(fmt.Sprintf("branch %s was deleted, renamed or reset after the last apply of run %s", result.Branch, run), dryRun)
		return
	}
	what := fmt.Sprintf("the commits that run %s added to branch %s", run, result.Branch)
	if result.DeletedBranch {
		what = fmt.Sprintf("branch %s, which run %s made", result.Branch, run)
	}
	if dryRun {
		notify("would remove " + what)
		return
	}
	notify("removed " + what)
	details(1, "the run still has those changes; what you have pushed stays where it is")
}
