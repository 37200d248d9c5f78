package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

const checkpointTime = "Jan _2 15:04:05"

var checkpointsCommand = command{
	name:      "checkpoints",
	arguments: "[N] [--json]",
	summary:   "List a run's checkpoints, which diff compares and run --fork starts from",
	example:   "agentspec checkpoints 3",
	maxArgs:   1,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print them as JSON")
		return func(ctx context.Context, in invocation) error { return listCheckpoints(ctx, in, *asJSON) }
	},
}

func listCheckpoints(ctx context.Context, in invocation, asJSON bool) error {
	_, run, err := in.findRun(ctx)
	if err != nil {
		return err
	}
	name := run.Info().Name
	checkpoints, err := run.Checkpoints(ctx)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(checkpoints)
	case len(checkpoints) == 0:
		notifyf("run %s has no checkpoints", name)
		return nil
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "CHECKPOINT\tTIME\tFILES\tLINES\tCOMMITS\tCHANGED")
	for _, c := range checkpoints {
		point := runner.Point{Run: name, Checkpoint: c.Number}
		fmt.Fprintf(w, "%s\t%s\t%d\t+%d -%d\t%d\t%s\n",
			point, c.Time.Local().Format(checkpointTime), c.Files, c.Added, c.Removed, c.Commits, changedAt(c))
	}
	return w.Flush()
}

// changedAt names the first files that changed at a checkpoint, within a few columns.
func changedAt(c runner.Checkpoint) string {
	const width = 50
	names := make([]string, len(c.Paths))
	for i, p := range c.Paths {
		names[i] = text.Name(p)
	}
	if c.Files > len(names) {
		names = append(names, "...")
	}
	if len(names) == 0 {
		return "-"
	}
	return text.Clip(strings.Join(names, " "), width)
}

// checkpointCandidates completes N@K for a run.
func (in invocation) checkpointCandidates(ctx context.Context, name string) (found []candidate) {
	in.args = []string{name}
	_, run, err := in.findRun(ctx)
	if err != nil {
		return nil
	}
	checkpoints, _ := run.Checkpoints(ctx)
	for _, c := range checkpoints {
		point := runner.Point{Run: name, Checkpoint: c.Number}
		found = append(found, candidate{point.String(), c.Time.Local().Format(checkpointTime) + ", " + changedAt(c)})
	}
	return found
}
