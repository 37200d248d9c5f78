package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/targets/artifact"
)

var targetsCommand = command{
	name: "targets", arguments: "[T] [--format text|markdown|json]",
	summary: "Show what each target enforces, and how far it has been tried",
	example: "agentspec targets kata",
	maxArgs: 1,
	define: func(flags *pflag.FlagSet) action {
		format := flags.String("format", "text", "print `F`: text, markdown or json")
		asJSON := flags.Bool("json", false, "short for --format json")
		return func(_ context.Context, in invocation) error {
			list, err := namedOrAll(in.args)
			switch {
			case err != nil:
			case *asJSON || *format == "json":
				err = printJSON(describeTargets(list))
			case *format == "markdown":
				fmt.Print(table(enforcement(list), true), "\n", table(trials(list), true))
			case *format != "text":
				err = usagef("the formats are text, markdown and json", "unknown format %q", *format)
			case len(in.args) > 0:
				fmt.Print(table(means(list[0]), false), "\n", table(trials(list), false))
			default:
				fmt.Print(table(enforcement(list), false), "\n", table(trials(list), false))
				labelled("next", "agentspec targets T  says how, and  agentspec verify --target T  proves it on this machine")
			}
			return err
		}
	},
}

func namedOrAll(names []string) ([]artifact.Target, error) {
	if len(names) == 0 {
		return targets.All(), nil
	}
	return lookupTargets(names...)
}

var features = slices.Concat(plan.Promises(), []plan.Feature{
	plan.Egress, plan.Secrets, plan.SecretFiles, plan.Mounts, plan.Writable, plan.Ports, plan.Setup, plan.CPUs, plan.Memory, plan.Pids, plan.Disk, plan.Time, plan.HostRoot,
})

func featureName(f plan.Feature) string {
	if f == plan.HostRoot {
		return `image: "host"`
	}
	return string(f)
}

func yesOrNo(b bool) string { return map[bool]string{true: "yes", false: "no"}[b] }

func enforcement(list []artifact.Target) [][]string {
	rows := [][]string{{"Enforces"}}
	for _, f := range features {
		rows = append(rows, []string{featureName(f)})
	}
	for _, t := range list {
		rows[0] = append(rows[0], string(t.Name))
		for i, f := range features {
			rows[i+1] = append(rows[i+1], yesOrNo(t.Table[f].Enforced))
		}
	}
	return rows
}

func means(t artifact.Target) [][]string {
	rows := [][]string{{"On " + string(t.Name), "Enforced", "How, or why not"}}
	for _, f := range features {
		rows = append(rows, []string{featureName(f), yesOrNo(t.Table[f].Enforced), t.Table[f].How})
	}
	return rows
}

func trials(list []artifact.Target) [][]string {
	rows := [][]string{{"Target", "Run for real", "Tried"}}
	for _, t := range list {
		rows = append(rows, []string{string(t.Name), yesOrNo(t.Run), t.Tried})
	}
	return rows
}

func table(rows [][]string, markdown bool) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var b strings.Builder
	for n, row := range rows {
		if markdown {
			b.WriteString("| " + strings.Join(row, " | ") + " |\n")
			if n == 0 {
				b.WriteString(strings.Repeat("|---", len(row)) + "|\n")
			}
			continue
		}
		for i, cell := range row[:len(row)-1] {
			fmt.Fprintf(&b, "%-*s  ", widths[i], cell)
		}
		b.WriteString(row[len(row)-1] + "\n")
	}
	return b.String()
}

type targetJSON struct {
	Name     plan.Target    `json:"name"`
	Run      bool           `json:"run"`
	Tried    string         `json:"tried"`
	Features artifact.Table `json:"features"`
}

func describeTargets(list []artifact.Target) (out []targetJSON) {
	for _, t := range list {
		out = append(out, targetJSON{t.Name, t.Run, t.Tried, t.Table})
	}
	return out
}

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

func doctor(ctx context.Context, list []artifact.Target, asJSON bool) (err error) {
	type diagnosis struct {
		Target plan.Target `json:"target"`
		runner.Diagnosis
	}
	all := make([]diagnosis, len(list))
	var asking sync.WaitGroup
	for i, t := range list {
		asking.Go(func() { all[i] = diagnosis{t.Name, runner.Diagnose(ctx, t)} })
	}
	if asking.Wait(); asJSON {
		err = printJSON(all)
	}
	paint := palette(os.Stdout).Paint
	for _, d := range all {
		if asJSON {
			break
		}
		if d.Works {
			fmt.Printf("%-12s %s  %s\n", d.Target, paint(text.Green, "works"), text.Escape(d.Found))
		} else {
			fmt.Printf("%-12s %s\n", d.Target, paint(text.Red, "does not work"))
		}
		for _, p := range d.Problems {
			fmt.Printf("  %s%s\n    %s %s\n", map[bool]string{true: "but "}[d.Works], text.Escape(p.Why), paint(text.Cyan, "fix:"), text.Escape(p.Fix))
		}
	}
	if err == nil && !slices.ContainsFunc(all, func(d diagnosis) bool { return d.Works }) {
		return exitStatus(exitFinding)
	}
	return err
}
