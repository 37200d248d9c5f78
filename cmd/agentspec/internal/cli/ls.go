package cli

import (
	"context"
	"fmt"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner"
)

var lsCommand = command{
	name:      "ls",
	arguments: "[BATCH] [--all] [--json]",
	summary:   "List this workspace's runs, or the results of one batch",
	example:   "agentspec ls",
	maxArgs:   1,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print them as JSON")
		all := flags.Bool("all", false, "list the runs of every workspace, also of those that are gone")
		return func(ctx context.Context, in invocation) error {
			if *all {
				return listAll(ctx, in, *asJSON)
			}
			return list(ctx, in, *asJSON)
		}
	},
}

// A listedRun is a run with its workspace, and its task if it is part of a batch.
type listedRun struct {
	runner.Info
	Workspace     string        `json:"workspace"`
	WorkspaceID   string        `json:"workspaceId"`
	WorkspaceGone bool          `json:"workspaceGone,omitempty"`
	Task          *project.Task `json:"task,omitempty"`
}

// A listing is what a workspace has.
type listing struct {
	runs    []listedRun
	batches [][]project.Task
}

// readListing returns all runs of w, and its batches or only the one named.
func readListing(ctx context.Context, w *project.Workspace, batch string) (listing, error) {
	l := listing{runs: []listedRun{}}
	taskOf := map[string]*project.Task{}
	for _, b := range w.Batches() {
		if batch != "" && batch != b.Name() {
			continue
		}
		tasks := b.Tasks(ctx)
		l.batches = append(l.batches, tasks)
		for _, t := range tasks {
			if t.Status != project.TaskQueued {
				taskOf[t.Run] = &t
			}
		}
	}
	at := w.Runs().Location()
	runs, err := w.Runs().List()
	countChanges(ctx, runs)
	for _, run := range runs {
		info := run.Info()
		l.runs = append(l.runs, listedRun{
			Info: info, Workspace: at.Path, WorkspaceID: at.ID, WorkspaceGone: at.Gone, Task: taskOf[info.Name],
		})
	}
	return l, err
}

func list(ctx context.Context, in invocation, asJSON bool) error {
	w, err := in.workspace(ctx)
	if err != nil {
		return err
	}
	batch := in.argument()
	l, err := readListing(ctx, w, batch)
	if err != nil {
		return err
	}
	var alone []listedRun
	byName := map[string]runner.Info{}
	for _, run := range l.runs {
		byName[run.Name] = run.Info
		if run.Task == nil && batch == "" {
			alone = append(alone, run)
		}
	}
	switch {
	case batch != "" && len(l.batches) == 0:
		return advice.Errorf("agentspec ls  lists all that there is", "this workspace has no batch %q", batch)
	case batch != "" && asJSON:
		return printJSON(l.batches[0])
	case asJSON:
		return printJSON(l.runs)
	case len(alone) > 0:
		err = printRuns(alone, runColumns)
	case len(l.batches) == 0:
		notify("this workspace has no runs")
		notifyGone(in)
	}
	for i, tasks := range l.batches {
		if i > 0 || len(alone) > 0 {
			fmt.Println()
		}
		fmt.Println(tally(tasks))
		printTasks(tasks, byName)
	}
	if err != nil || batch != "" {
		return err
	}
	return printContainers(l.runs)
}

func listAll(ctx context.Context, in invocation, asJSON bool) error {
	if in.argument() != "" || in.workspaceArg != "" {
		return usagef("leave out one", "--all goes with neither a batch nor --workspace")
	}
	// If this workspace has just been moved here, opening it notes that.
	if _, err := in.workspace(ctx); err != nil {
		return err
	}
	workspaces, err := project.Workspaces(in.options())
	if err != nil {
		return err
	}
	all := []listedRun{}
	for _, w := range workspaces {
		l, err := readListing(ctx, w, "")
		if err != nil {
			notifyf("skipping workspace %s: %v", w.Dir(), err)
		}
		all = append(all, l.runs...)
	}
	if asJSON {
		return printJSON(all)
	}
	if len(all) == 0 {
		notify("no workspace has runs")
		return nil
	}
	if err := printRuns(all, append([]column{workspaceColumn}, runColumns...)); err != nil {
		return err
	}
	notifyGone(in)
	return nil
}
