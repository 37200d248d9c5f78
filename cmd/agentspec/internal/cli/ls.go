package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

var lsCommand = command{
	name:      "ls",
	arguments: "[BATCH] [--json]",
	summary:   "List this workspace's runs, or the results of one batch",
	example:   "agentspec ls",
	maxArgs:   1,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print them as JSON")
		return func(ctx context.Context, in invocation) error { return list(ctx, in, *asJSON) }
	},
}

// A listedRun is a run, and its task if it is part of a batch.
type listedRun struct {
	runner.Info
	Task *project.Task `json:"task,omitempty"`
}

func list(ctx context.Context, in invocation, asJSON bool) error {
	w, err := in.workspace(ctx)
	if err != nil {
		return err
	}
	var batches [][]project.Task
	taskOf := map[string]*project.Task{}
	for _, b := range w.Batches() {
		if in.argument() != "" && in.argument() != b.Name() {
			continue
		}
		tasks := b.Tasks(ctx)
		batches = append(batches, tasks)
		for _, t := range tasks {
			if t.Status != project.TaskQueued {
				taskOf[t.Run] = &t
			}
		}
	}
	runs, err := w.Runs().List()
	if err != nil {
		return err
	}
	all := []listedRun{}
	var alone []runner.Info
	byName := map[string]runner.Info{}
	for _, run := range runs {
		info := run.Info()
		all = append(all, listedRun{info, taskOf[info.Name]})
		alone = append(alone, info)
		byName[info.Name] = info
	}
	alone = slices.DeleteFunc(alone, func(info runner.Info) bool { return taskOf[info.Name] != nil || in.argument() != "" })
	switch {
	case in.argument() != "" && len(batches) == 0:
		return advice.Errorf("agentspec ls  lists all that there is", "this workspace has no batch %q", in.argument())
	case in.argument() != "" && asJSON:
		return printJSON(batches[0])
	case asJSON:
		return printJSON(all)
	case len(alone) > 0 || len(batches) == 0:
		err = printRuns(alone)
	}
	for i, tasks := range batches {
		if i > 0 || len(alone) > 0 {
			fmt.Println()
		}
		fmt.Println(tally(tasks))
		printTasks(tasks, byName)
	}
	return err
}

func printRuns(infos []runner.Info) error {
	if len(infos) == 0 {
		notify("this workspace has no runs")
		return nil
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAME\tSTATE\tFILES\tEXIT\tTARGET\tSTARTED\tCOMMAND")
	for _, r := range infos {
		exit := "-"
		if r.Exit != nil {
			exit = strconv.Itoa(*r.Exit)
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\t%s\t%s\n", r.Name, r.State, r.Files, exit, r.Target,
			r.Started.Local().Format("Jan _2 15:04"), text.Clip(text.ShellLine(r.Command), 50))
	}
	return w.Flush()
}
