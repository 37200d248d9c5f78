package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

var discardCommand = command{
	name: "discard", arguments: "[N]",
	summary: "Drop a run and its changes, or a batch and its runs",
	example: "agentspec discard 3",
	maxArgs: 1,
	define: func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			r, _, err := in.runner(ctx)
			if err != nil {
				return err
			}
			if was, err := discardBatch(ctx, in); was || err != nil {
				return err
			}
			run, err := choose(r, in.name(), "discard")
			if err != nil {
				return err
			}
			if err := run.Discard(ctx); err != nil {
				return err
			}
			notifyf("discarded run %s", run.Info().Name)
			mentionUnapplied(r)
			return nil
		}
	},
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

// unapplied returns the names of the runs that hold changes which have not been applied.
func unapplied(runs []*runner.Run) (names []string) {
	for _, run := range runs {
		if info := run.Info(); info.State == runner.Unapplied || info.State == runner.Unrecorded || info.State == runner.Running && info.Of == "" {
			names = append(names, info.Name)
		}
	}
	return names
}

func mentionLeftOut(run *runner.Run) {
	for _, notice := range run.LeftOut() {
		notify(notice)
	}
}

func mentionUnapplied(r *runner.Runner) {
	runs, _ := r.List()
	if names := unapplied(runs); len(names) > 0 {
		details(1, "runs with unapplied changes: "+text.Some(names))
	}
}

// choose finds the run to apply or discard. Unless it is named, that is the
// latest, and only if no other could be meant. apply passes over runs that changed nothing.
func choose(r *runner.Runner, name, verb string) (*runner.Run, error) {
	if name != "" {
		return r.Find(name)
	}
	runs, err := r.List()
	if err != nil {
		return nil, err
	}
	if names := unapplied(runs); len(names) > 1 {
		return nil, advice.Errorf(fmt.Sprintf("name one, as in  agentspec %s %s", verb, names[len(names)-1]), "runs %s hold unapplied changes", text.Some(names))
	}
	if names := unapplied(runs); len(names) == 1 && verb == "apply" {
		return r.Find(names[0])
	}
	for _, run := range slices.Backward(runs) {
		if info := run.Info(); verb == "apply" && info.State != runner.Unchanged && (info.Of == "" || info.State == runner.Unapplied) {
			return run, nil
		}
	}
	return r.Find("")
}
