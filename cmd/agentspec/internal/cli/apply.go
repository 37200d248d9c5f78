package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

type applyFlags struct {
	allow, skip         []string
	branch              string
	dryRun, interactive bool
	threeWay, again     bool
}

var applyCommand = command{
	name:      "apply",
	arguments: "[N] [--allow PATH]... [--skip PATH]... [--3way] [--again] [--branch B] [--dry-run] [-i] [-- PATH...]",
	summary:   "Bring a run's changes into the work tree: all of them, or none",
	example:   "agentspec apply --allow .github/workflows/test.yml",
	maxArgs:   1,
	onRuns:    true,
	takesRest: true,
	define: func(flags *pflag.FlagSet) action {
		var f applyFlags
		flags.StringArrayVar(&f.allow, "allow", nil, "agree to the marked changes at `PATH`")
		flags.StringArrayVar(&f.skip, "skip", nil, "leave the changes at `PATH` unapplied")
		flags.BoolVar(&f.threeWay, "3way", false, "where your edits overlap, leave conflict markers and exit with 1")
		flags.BoolVar(&f.again, "again", false, "also bring what was applied before, and is no longer in the work tree")
		flags.StringVar(&f.branch, "branch", "", "commit them to the branch `B`: a new one, or one that this run made")
		flags.BoolVar(&f.dryRun, "dry-run", false, "say what would be applied, and write nothing")
		flags.BoolVarP(&f.interactive, "interactive", "i", false, "choose file by file")
		return f.apply
	},
}

func (f *applyFlags) apply(ctx context.Context, in invocation) error {
	if err := f.check(); err != nil {
		return err
	}
	r, workspace, err := in.runner(ctx)
	if err != nil {
		return err
	}
	run, err := chooseRun(r, in.argument(), "apply")
	if err != nil {
		return err
	}
	workspace = cmp.Or(run.Info().Of, workspace)
	sel, err := f.selection(workspace, in.rest)
	if err == nil && f.interactive {
		sel, err = pick(ctx, run, sel)
	}
	if err != nil {
		return err
	}
	name := run.Info().Name
	result, err := run.Apply(ctx, sel)
	if err != nil {
		return explainRefusal(err, workspace, name)
	}
	// After a sync, a run whose work is all applied has no changes either.
	didNothing := run.Info().State == runner.Unchanged && run.LastApplied().IsZero()
	switch {
	case len(result.Changes) > 0 && f.dryRun:
		notifyf("would apply %s from run %s", text.Count(len(result.Changes), "file"), name)
		for _, line := range changeLines(result.Changes) {
			fmt.Println(text.Escape(line))
		}
	case f.branch != "" && (len(result.Changes) > 0 || !didNothing):
		notify(branchSummary(result, name, f.branch))
	case len(result.Changes) > 0:
		notifyf("applied %s from run %s", text.Count(len(result.Changes), "file"), name)
	case len(result.Conflicts) > 0:
		notifyf("applied nothing from run %s", name)
	case f.again && !didNothing:
		notifyf("nothing to apply again: your work tree has the changes of run %s", name)
	case didNothing:
		notifyf("run %s changed nothing", name)
	default:
		notifyf("nothing new to apply from run %s", name)
	}
	details(maxDetails, result.Notices...)
	warnOfHiddenHistory(result, f)
	notifyLeftOut(run)
	if !result.AsOf.IsZero() {
		details(1, "it is still running; those are its changes as of "+result.AsOf.Local().Format(time.TimeOnly))
	}
	if result.Outgrown {
		details(1, "it changed more after you last saw its diff; see all of it with  agentspec diff "+name)
	}
	if result.KeptCaches {
		details(1, "its caches are kept for later runs")
	}
	if len(result.Merged) > 0 {
		details(1, "merged with your own edits: "+text.Some(result.Merged))
	}
	if len(result.Missing) > 0 {
		details(1, "your work tree no longer has its earlier changes to "+text.Some(result.Missing)+
			"; bring them back with  agentspec apply "+name+" --again")
	}
	if result.Left > 0 {
		details(1, text.Count(result.Left, "file")+" left unapplied; drop the rest with  agentspec discard "+name)
	} else if len(result.Changes) == 0 || len(run.Parts()) > 0 {
		notifyUnapplied(r)
	}
	for _, warning := range result.Warnings {
		notify("warning: " + warning)
	}
	if len(result.Warnings) > 0 && !f.dryRun {
		labelled("hint", "if that is not what you meant, take it back with  agentspec undo "+name)
	}
	if result.Push != nil {
		labelled("next", text.ShellLine(result.Push))
	}
	return reportConflicts(result, name, f.dryRun)
}

func (f *applyFlags) check() error {
	if f.branch != "" && (f.threeWay || f.again) {
		return usagef("leave out --branch, or both of those", "--3way and --again are about the work tree, which --branch leaves alone")
	}
	if f.interactive && f.again {
		return usagef("name the paths after --", "-i chooses only among unapplied changes, so it cannot go with --again")
	}
	return nil
}

// selection resolves paths from the current directory, as git does. Outside the workspace, it resolves them from its top.
func (f *applyFlags) selection(workspace string, only []string) (runner.Selection, error) {
	sel := runner.Selection{
		Only: slices.Clone(only), Skip: f.skip, Allow: f.allow,
		Branch: f.branch, DryRun: f.dryRun, ThreeWay: f.threeWay, Again: f.again,
	}
	for _, paths := range [][]string{sel.Only, sel.Skip, sel.Allow} {
		for i, p := range paths {
			paths[i] = inWorkspace(workspace, p)
		}
	}
	if slices.Contains(sel.Allow, ".") || slices.Contains(sel.Skip, ".") {
		return sel, usagef("name each file, or its directory", "--allow and --skip cannot name the whole workspace")
	}
	return sel, nil
}

// inWorkspace returns a path that the user typed, relative to the top of the workspace.
func inWorkspace(workspace, typed string) string {
	abs := filepath.Join(pathBase(workspace), typed)
	if filepath.IsAbs(typed) {
		abs = filepath.Join(fsutil.RealPath(filepath.Dir(typed)), filepath.Base(typed))
	}
	rel, _ := filepath.Rel(workspace, abs) // Both are absolute.
	return rel
}

func pathBase(workspace string) string {
	if here := fsutil.RealPath("."); fsutil.Within(here, workspace) {
		return here
	}
	return workspace
}
