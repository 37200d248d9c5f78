package diag

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	maxShown   = 20  // diagnostics that are printed
	maxContext = 80  // bytes of source on each side of a span
	maxMessage = 600 // bytes of one message
)

// Write renders l for a terminal, in source order: the first 20, and a count of the rest. Text from the spec is escaped.
func (l List) Write(w io.Writer, colour bool) {
	l = l.Sorted()
	for _, d := range l[:min(len(l), maxShown)] {
		d.write(w, text.Palette(colour))
	}
	if len(l) > maxShown {
		fmt.Fprintf(w, "and %d more\n", len(l)-maxShown)
	}
}

func (d Diagnostic) write(w io.Writer, p text.Palette) {
	style := text.Red
	if d.Severity == Warning {
		style = text.Yellow
	}
	safe := func(s string) string { return text.Escape(text.Clip(s, maxMessage)) }
	fmt.Fprintf(w, "%s %s %s\n", p.Paint(text.Bold, safe(d.Pos.String())+":"),
		p.Paint(style, string(d.Severity)+":"), safe(d.Message))
	if start := d.Column - 1; strings.TrimSpace(d.Source) != "" && start >= 0 && start <= len(d.Source) {
		end := min(len(d.Source), start+min(d.Length, maxContext))
		before := display(d.Source[max(0, start-maxContext):start])
		span := display(d.Source[start:end])
		fmt.Fprintf(w, "%5d | %s%s%s\n", d.Line, before, span, display(text.Clip(d.Source[end:], maxContext)))
		fmt.Fprintf(w, "      | %s%s\n", strings.Repeat(" ", utf8.RuneCountInString(before)),
			p.Paint(style, strings.Repeat("^", max(1, utf8.RuneCountInString(span)))))
	}
	for _, n := range d.Notes {
		fmt.Fprintf(w, "  note: %s: %s\n", safe(n.Pos.String()), safe(n.Message))
	}
	if d.Hint != "" {
		fmt.Fprintf(w, "  %s %s\n", p.Paint(text.Cyan, "hint:"), safe(d.Hint))
	}
}

func display(s string) string { return strings.ReplaceAll(text.Escape(s), "\t", "    ") }
