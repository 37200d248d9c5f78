package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/pager"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

type diffFlags struct{ stat, names, json bool }

var diffCommand = command{
	name:      "diff",
	arguments: "[N[@K] [N[@K]]] [--stat|--name-only|--json] [-- PATH...]",
	summary:   "Show what a run changed, or compare two runs or checkpoints, as a patch for git apply",
	example:   "agentspec diff --stat",
	maxArgs:   2,
	takesRest: true,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		var f diffFlags
		flags.BoolVar(&f.stat, "stat", false, "count each file's changed lines")
		flags.BoolVar(&f.names, "name-only", false, "list the changed files")
		flags.BoolVar(&f.json, "json", false, "list the changes as JSON")
		return f.diff
	},
}

func (f *diffFlags) diff(ctx context.Context, in invocation) error {
	if f.stat && f.names || f.json && (f.stat || f.names) {
		return usagef("choose one", "--stat, --name-only and --json exclude each other")
	}
	r, workspace, err := in.runner(ctx)
	if err != nil {
		return err
	}
	c, err := parseComparison(r, workspace, in)
	if err != nil {
		return err
	}
	diff, err := r.Diff(ctx, c.from, c.to, c.paths...)
	if err != nil {
		return err
	}
	if c.isOfResult() {
		if err := c.noteShown(ctx, r); err != nil {
			return err
		}
	}
	switch {
	case f.json:
		return diffAsJSON(c, diff.Changes)
	case len(diff.Changes) == 0:
		c.notifyNothing(r)
		return nil
	case f.names:
		for _, c := range diff.Changes {
			fmt.Println(text.Name(c.Path))
		}
		return nil
	}
	if !isTerminal(os.Stdout) {
		return f.write(ctx, os.Stdout, diff, true)
	}
	return pager.Page(os.Stdout, func(w io.Writer) error {
		if f.stat {
			return f.write(ctx, w, diff, false)
		}
		painter := pager.NewPatchWriter(w, palette(os.Stdout))
		defer painter.Flush()
		return f.write(ctx, painter, diff, false)
	})
}

func (f *diffFlags) write(ctx context.Context, w io.Writer, diff *runner.Diff, binary bool) error {
	changes := diff.Changes
	if f.stat {
		return writeStat(w, changes)
	}
	// git apply skips whatever comes before the first header.
	for _, c := range changes {
		if c.Mark != "" {
			fmt.Fprintf(w, "# needs --allow: %s: %s\n", text.Name(c.Path), c.Mark)
		}
		if c.Disguised {
			fmt.Fprintf(w,
				"# text that its size or a NUL makes binary to git; diff shows it on a terminal: %s\n", text.Name(c.Path))
		}
		if c.TooLarge {
			fmt.Fprintf(w, "# too large to show, and %s by agentspec apply: %s\n", c.Kind, text.Name(c.Path))
		}
	}
	return diff.Patch(ctx, w, binary)
}

func writeStat(w io.Writer, changes []runner.Change) error {
	const widest = 60
	width := 0
	for _, c := range changes {
		width = min(widest, max(width, utf8.RuneCountInString(text.Name(c.Path))))
	}
	for _, c := range changes {
		count := fmt.Sprintf("+%d -%d", c.Added, c.Removed)
		if c.Binary {
			count = "binary"
		}
		fmt.Fprintf(w, "%s %-*s | %s%s\n", kindLetter(c), width, text.Name(c.Path), count, markNote(c))
	}
	_, err := fmt.Fprintln(w, totals(changes))
	return err
}

func diffAsJSON(of comparison, changes []runner.Change) error {
	type change struct {
		runner.Change
		PathBytes []byte `json:"pathBase64,omitempty"` // if JSON cannot hold the path as a string
	}
	list := make([]change, len(changes))
	for i, c := range changes {
		list[i].Change = c
		if !utf8.ValidString(c.Path) {
			list[i].PathBytes = []byte(c.Path)
		}
	}
	return printJSON(struct {
		Run        string   `json:"run"`
		Checkpoint int      `json:"checkpoint,omitempty"`
		From       string   `json:"from,omitempty"`
		Changes    []change `json:"changes"`
	}{of.to.Run, of.to.Checkpoint, of.from.String(), list})
}

func kindLetter(c runner.Change) string { return strings.ToUpper(string(c.Kind[:1])) }

func markNote(c runner.Change) string {
	if c.Mark == "" {
		return ""
	}
	return "  (needs --allow: " + c.Mark + ")"
}

func changeLines(changes []runner.Change) []string {
	lines := make([]string, len(changes))
	for i, c := range changes {
		lines[i] = kindLetter(c) + " " + text.Name(c.Path) + markNote(c)
	}
	return lines
}

func totals(changes []runner.Change) string {
	var added, removed int
	for _, c := range changes {
		added += c.Added
		removed += c.Removed
	}
	return fmt.Sprintf("%s (+%d -%d)", text.Count(len(changes), "file"), added, removed)
}
