package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/wording"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// describeContainer returns a container's state, with its status if it has exited.
// printContainers lists the containers that runs have now.
func printContainers(runs []listedRun) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	headings := "\nRUN\tCONTAINER\tSTATE\tIMAGE\n"
	for _, run := range runs {
		for _, c := range run.Containers {
			if c.State == runner.ContainerRemoved {
				continue
			}
			state := wording.Container(string(c.State), c.Exit)
			fmt.Fprintf(table, "%s%s\t%s\t%s\t%s\n", headings, run.Name, text.Escape(c.Name), state, text.Escape(c.Image))
			headings = ""
		}
	}
	return table.Flush()
}

// containerCandidates lists the containers of the named run or, with no name, of any run of the workspace.
func (in invocation) containerCandidates(ctx context.Context, name string) []candidate {
	return in.namesInRuns(ctx, name, func(info runner.Info) (names []string) {
		for _, c := range info.Containers {
			names = append(names, c.Name)
		}
		return names
	})
}

// namesInRuns lists what names finds in the named run or, with no name, in any run of the workspace.
func (in invocation) namesInRuns(ctx context.Context, name string, names func(runner.Info) []string) []candidate {
	r, _, err := in.runner(ctx)
	if err != nil {
		return nil
	}
	runs, _ := r.List()
	var all []string
	for _, run := range runs {
		if info := run.Info(); name == "" || info.Name == name {
			all = append(all, names(info)...)
		}
	}
	slices.Sort(all)
	return plainCandidates(slices.Compact(all)...)
}
