package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/wording"
	"github.com/agentspec/agentspec/runner"
)

const (
	columnGap = 2
	// The last column, which is free text, gets at least minTaskWidth of a terminal, and maxTaskWidth of a pipe.
	minTaskWidth = 28
	maxTaskWidth = 120
	// countPatience is how long a listing waits for live runs to count their changes.
	countPatience = 2 * time.Second
)

// A column is one of the table of runs.
type column struct {
	heading string
	cell    func(listedRun) string
	// optional says that the column is left out if it has "-" for every run.
	optional bool
}

var workspaceColumn = column{heading: "WORKSPACE", cell: func(r listedRun) string { return workspaceLabel(r.Workspace, r.WorkspaceGone) }}

var runColumns = []column{
	{heading: "NAME", cell: func(r listedRun) string { return r.Name }},
	{heading: "STATE", cell: func(r listedRun) string { return wording.State(r.Info) }},
	{heading: "FILES", cell: func(r listedRun) string { return strconv.Itoa(r.Files) }},
	{heading: "EXIT", cell: exitCell},
	{heading: "TARGET", cell: func(r listedRun) string { return string(r.Target) }},
	{heading: "STARTED", cell: func(r listedRun) string { return r.Started.Local().Format("Jan _2 15:04") }},
	{heading: "DENIALS", cell: func(r listedRun) string { return wording.Denials(r.Info) }, optional: true},
	{heading: "TOKENS", cell: func(r listedRun) string { return wording.Tokens(r.Tokens) }, optional: true},
	{heading: "TASK", cell: func(r listedRun) string { return wording.Task(r.Info) }},
}

// spareColumns give way on a narrow terminal, in this order.
var spareColumns = []string{"STARTED", "TARGET", "EXIT", "TOKENS", "DENIALS", "FILES"}

func exitCell(r listedRun) string {
	if r.Exit == nil {
		return "-"
	}
	return strconv.Itoa(*r.Exit)
}

// printRuns prints a table, which at a terminal is no wider than that.
func printRuns(runs []listedRun, columns []column) error {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		width = 0
	}
	_, err = os.Stdout.WriteString(runTable(runs, columns, width))
	return err
}

// A filledColumn holds a heading, and then a cell for each run.
type filledColumn []string

func (c filledColumn) width() (widest int) {
	for _, cell := range c {
		widest = max(widest, ansi.StringWidth(cell))
	}
	return widest
}

// runTable lays out runs for a terminal of some width, or for a pipe if that is 0.
func runTable(runs []listedRun, columns []column, width int) string {
	filled := fillColumns(runs, columns)
	last := filled[len(filled)-1]
	fixed := filled[:len(filled)-1]
	for _, heading := range spareColumns {
		if width > 0 && totalWidth(fixed)+min(last.width(), minTaskWidth) > width {
			fixed = slices.DeleteFunc(fixed, func(c filledColumn) bool { return c[0] == heading })
		}
	}
	lines := make([]string, len(last))
	for _, c := range fixed {
		padded := c.width() + columnGap
		for i, cell := range c {
			lines[i] += cell + strings.Repeat(" ", padded-ansi.StringWidth(cell))
		}
	}
	limit := cmp.Or(width, totalWidth(fixed)+maxTaskWidth)
	for i, cell := range last {
		lines[i] = ansi.Truncate(lines[i]+cell, limit, "...")
	}
	return strings.Join(lines, "\n") + "\n"
}

func fillColumns(runs []listedRun, columns []column) (filled []filledColumn) {
	for _, c := range columns {
		cells := filledColumn{c.heading}
		for _, run := range runs {
			cells = append(cells, c.cell(run))
		}
		if !c.optional || slices.ContainsFunc(cells[1:], func(cell string) bool { return cell != "-" }) {
			filled = append(filled, cells)
		}
	}
	return filled
}

func totalWidth(columns []filledColumn) (total int) {
	for _, c := range columns {
		total += c.width() + columnGap
	}
	return total
}

// countChanges has all live runs count their changes at once. One that is slow or stuck is listed with its last count.
func countChanges(ctx context.Context, runs []*runner.Run) {
	ctx, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	var counting sync.WaitGroup
	for _, run := range runs {
		counting.Go(func() { _ = run.CountChanges(ctx) })
	}
	counting.Wait()
}
