package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/targets"
)

var doctorCommand = command{
	name:      "doctor",
	arguments: "[T] [--json | --report]",
	summary:   "Show which targets work on this machine, and how to mend the others",
	example:   "agentspec doctor",
	maxArgs:   1,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print the diagnoses as JSON")
		asReport := flags.Bool("report", false, "print one block for a bug report, without your name, home or addresses")
		return func(ctx context.Context, in invocation) error {
			list, err := namedOrAll(in.args)
			if err != nil {
				return err
			}
			if *asReport && *asJSON {
				return usagef("give one of them", "--report and --json are two forms of one answer")
			}
			return doctor(ctx, in, list, *asJSON, *asReport)
		}
	},
}

func doctor(ctx context.Context, in invocation, list []targets.Target, asJSON, asReport bool) error {
	all := project.Doctor(ctx, list, in.options())
	switch {
	case asReport:
		fmt.Print(project.BugReport(ctx, ownProvenance().Version, all))
		return nil
	case asJSON:
		if err := printJSON(all); err != nil {
			return err
		}
	default:
		printDiagnoses(all)
		if i := slices.IndexFunc(all, func(d project.Diagnosis) bool { return d.Default }); i >= 0 && len(list) > 1 {
			fmt.Printf("\nrun takes %s, unless the spec lists its targets or needs more than that enforces.\n", all[i].Target)
			if slices.ContainsFunc(all[:i], func(d project.Diagnosis) bool { return d.Tried && !d.Works }) {
				fmt.Printf("If it takes one above that starts no sandbox, mend that one, or add  --target %s\n", all[i].Target)
			}
		}
		if p := project.AgentRegistryProblem(ctx, in.options()); p != nil {
			fmt.Printf("\nHowever, %s.\n  fix: %s\n", text.Escape(p.Why), text.Escape(p.Fix))
		}
	}
	if !slices.ContainsFunc(all, func(d project.Diagnosis) bool { return d.Works }) {
		return exitStatus(exitFinding)
	}
	return nil
}

func printDiagnoses(all []project.Diagnosis) {
	paint := palette(os.Stdout).Paint
	first := map[project.Problem]plan.Target{}
	for _, d := range all {
		but := ""
		if d.Works {
			but = "but "
			fmt.Printf("%-12s %s  %s\n", d.Target, paint(text.Green, "works"), text.Escape(d.Found))
		} else {
			fmt.Printf("%-12s %s\n", d.Target, paint(text.Red, "does not work"))
		}
		for _, p := range d.Problems {
			if other, said := first[p]; said {
				fmt.Printf("  %s%s, as for %s\n", but, text.Escape(p.Why), other)
				continue
			}
			first[p] = d.Target
			fmt.Printf("  %s%s\n    %s %s\n", but, text.Escape(p.Why), paint(text.Cyan, "fix:"), text.Escape(p.Fix))
		}
	}
}
