package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/targets"
)

var targetsCommand = command{
	name:      "targets",
	arguments: "[T] [--format text|markdown|json]",
	summary:   "Show what each target enforces, and how far it has been tried",
	example:   "agentspec targets kata",
	maxArgs:   1,
	define: func(flags *pflag.FlagSet) action {
		chosen := flags.String("format", string(textFormat), "print in format `F`: text, markdown or json")
		act := withJSON(flags, "the same as --format json", printTargets)
		return func(ctx context.Context, in invocation) error {
			in.format = format(*chosen)
			return act(ctx, in)
		}
	},
}

func printTargets(_ context.Context, in invocation) error {
	list, err := namedOrAll(in.args)
	if err != nil {
		return err
	}
	if err := checkFormat(in.format, textFormat, markdownFormat, jsonFormat); err != nil {
		return err
	}
	switch {
	case in.format == jsonFormat:
		return printJSON(describeTargets(list))
	case in.format == markdownFormat:
		fmt.Print(table(enforcement(list), true), "\n", table(testingStatus(list), true))
	case len(in.args) > 0:
		fmt.Print(table(enforcementDetails(list[0]), false), "\n", table(testingStatus(list), false))
	default:
		fmt.Print(table(enforcement(list), false), "\n", table(testingStatus(list), false))
		labelled("next", "agentspec targets T  says how, and  agentspec verify --target T  proves it on this machine")
	}
	return nil
}

func namedOrAll(names []string) ([]targets.Target, error) {
	if len(names) == 0 {
		return targets.All(), nil
	}
	return lookupTargets(names...)
}

func requirementName(f plan.Requirement) string {
	if f == plan.HostRoot {
		return `image: "host"`
	}
	return string(f)
}

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func enforcement(list []targets.Target) [][]string {
	rows := [][]string{{"Enforces"}}
	for _, f := range plan.AllRequirements() {
		rows = append(rows, []string{requirementName(f)})
	}
	for _, t := range list {
		rows[0] = append(rows[0], string(t.Name))
		for i, f := range plan.AllRequirements() {
			enforced, _ := t.Enforces(f)
			rows[i+1] = append(rows[i+1], yesOrNo(enforced))
		}
	}
	return rows
}

func enforcementDetails(t targets.Target) [][]string {
	rows := [][]string{{"On " + string(t.Name), "Enforced", "How, or why not"}}
	for _, f := range plan.AllRequirements() {
		enforced, how := t.Enforces(f)
		rows = append(rows, []string{requirementName(f), yesOrNo(enforced), how})
	}
	return rows
}

func testingStatus(list []targets.Target) [][]string {
	rows := [][]string{{"Target", "Run for real", "Tried"}}
	for _, t := range list {
		rows = append(rows, []string{string(t.Name), yesOrNo(t.RunForReal), t.Tried})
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
	Name         plan.Target                      `json:"name"`
	Run          bool                             `json:"run"`
	Tried        string                           `json:"tried"`
	Requirements map[plan.Requirement]supportJSON `json:"requirements"`
}

type supportJSON struct {
	Enforced bool   `json:"enforced"`
	How      string `json:"how"`
}

func describeTargets(list []targets.Target) (out []targetJSON) {
	for _, t := range list {
		support := map[plan.Requirement]supportJSON{}
		for _, f := range plan.AllRequirements() {
			enforced, how := t.Enforces(f)
			support[f] = supportJSON{enforced, how}
		}
		out = append(out, targetJSON{t.Name, t.RunForReal, t.Tried, support})
	}
	return out
}
