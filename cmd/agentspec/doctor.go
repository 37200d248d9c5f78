package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/targets"
)

var doctorCommand = command{
	name: "doctor", arguments: "[T] [--json]",
	summary: "Show which targets work on this machine, and how to mend the others",
	example: "agentspec doctor",
	maxArgs: 1,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print the diagnoses as JSON")
		return func(ctx context.Context, in invocation) error {
			list, err := namedOrAll(in.args)
			if err != nil {
				return err
			}
			return doctor(ctx, list, *asJSON)
		}
	},
}

type diagnosis struct {
	Target plan.Target `json:"target"`
	host.Diagnosis
}

func doctor(ctx context.Context, list []targets.Target, asJSON bool) error {
	all := make([]diagnosis, len(list))
	var asking sync.WaitGroup
	for i, t := range list {
		asking.Go(func() { all[i] = diagnosis{t.Name, host.Diagnose(ctx, artifact.Unseal(t))} })
	}
	asking.Wait()
	if !asJSON {
		printDiagnoses(all)
		if i := slices.IndexFunc(list, func(t targets.Target) bool { return host.Available(artifact.Unseal(t)) }); i >= 0 && len(list) > 1 {
			fmt.Printf("\nrun takes %s, unless the spec lists its targets or needs more than that enforces.\n", list[i].Name)
		}
	} else if err := printJSON(all); err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(d diagnosis) bool { return d.Works }) {
		return exitStatus(exitFinding)
	}
	return nil
}

func printDiagnoses(all []diagnosis) {
	paint := palette(os.Stdout).Paint
	first := map[host.Problem]plan.Target{}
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
