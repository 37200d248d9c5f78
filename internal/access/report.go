package access

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agentspec/agentspec/internal/base/annotate"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Report is the result of a review. Its JSON is a stable interface.
type Report struct {
	Base     string   `json:"base"`
	Widened  bool     `json:"widened"`
	Findings Findings `json:"findings"`
	Dangers  []Danger `json:"dangers"`

	lines Findings // as people read them
}

// NewReport returns the report of some findings, for a spec that now has some dangers.
func NewReport(base string, findings Findings, dangers []Danger) Report {
	findings = findings.sorted()
	return Report{
		Base:     base,
		Widened:  len(findings.Only(Widened)) > 0,
		Findings: append(Findings{}, findings...),
		Dangers:  append([]Danger{}, dangers...),
		lines:    findings.Folded(),
	}
}

// Verdict sums the report up.
func (r Report) Verdict() Phrase {
	if len(r.Findings) == 0 {
		return Say("the agent's access is the same as at %s", r.Base)
	}
	var counts []string
	for _, c := range []Change{Widened, Changed, Narrowed} {
		if n := len(r.lines.Only(c)); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, c))
		}
	}
	verdict := "the agent's access is no wider than at %s: "
	if r.Widened {
		verdict = "the agent's access is wider than at %s: "
	}
	return Say(verdict+strings.Join(counts, ", "), r.Base)
}

var styles = map[Change]text.Style{Widened: text.Red, Narrowed: text.Green}

// Text returns the findings and dangers for a terminal, one a line. With details, what a preset or an agent stands for is listed below it.
func (r Report) Text(palette text.Palette, details bool) string {
	const aligned = 80 // a longer text does not push the other lines' places aside
	width := 0
	for _, f := range r.lines {
		if n := utf8.RuneCountInString(text.Escape(f.Text.String())); n <= aligned {
			width = max(width, n)
		}
	}
	var b strings.Builder
	row := func(style text.Style, change, kind, what, where string) {
		line := fmt.Sprintf("%s  %-8s %-*s  %s", palette.Paint(style, fmt.Sprintf("%-8s", change)),
			kind, width, text.Escape(what), text.Escape(where))
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	for _, f := range r.lines {
		row(styles[f.Change], string(f.Change), f.Kind, f.Text.String(), f.Where())
		if f.Example != nil {
			row("", "", "", "for example: "+f.Example.String(), "")
		}
		for i := 0; details && i < len(f.Details); i++ {
			row("", "", "", f.Details[i].Text.String(), "")
		}
	}
	for _, d := range r.Dangers {
		row(text.Yellow, "danger", "", d.Text.String(), d.Where())
	}
	return b.String()
}

// Marker starts the Markdown, so that a job can find its earlier comment.
const Marker = "<!-- agentspec review -->"

// Bounds that keep the Markdown within the 65,536 characters of a comment on GitHub.
const (
	maxWord          = 300
	maxRow           = 4 << 10
	maxFindingsBytes = 38 << 10
	maxDetailsBytes  = 6 << 10
	maxDangersBytes  = 8 << 10
)

// Code returns p as Markdown, in which each word of a spec is a code span.
func (p Phrase) Code() string {
	size := 0
	return p.Render(func(word string) string {
		span := text.Code(text.Clip(word, maxWord))
		size += len(span)
		if size > maxRow {
			return "…"
		}
		return span
	})
}

// Markdown returns the report as a pull request's comment. All that comes from a spec is
// in code spans, where it is neither markup, nor a link, nor a mention.
func (r Report) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n### T%s\n", Marker, r.Verdict().Code()[1:])
	lines := func(limit, n int, line func(i int) string) {
		end := b.Len() + limit
		for i := range n {
			next := line(i)
			if b.Len()+len(next) > end {
				fmt.Fprintf(&b, "\n**%d more** did not fit here; `agentspec review` lists them all.\n", n-i)
				return
			}
			b.WriteString(next)
		}
	}
	if len(r.Findings) > 0 {
		b.WriteString("\n| Change | Kind | What | Where |\n|---|---|---|---|\n")
	}
	lines(maxFindingsBytes, len(r.lines), func(i int) string {
		f := r.lines[i]
		change := string(f.Change)
		what := f.Text
		if f.Change == Widened {
			change = "**" + change + "**"
		}
		if f.Example != nil {
			what = what.then(Say("; for example %s", f.Example.String()))
		}
		return fmt.Sprintf("| %s | %s | %s | %s |\n", change, f.Kind, what.Code(), Say("%s", f.Where()).Code())
	})
	var details Findings
	for _, f := range r.lines {
		details = append(details, f.Details...)
	}
	if len(details) > 0 {
		b.WriteString("\n<details><summary>What the presets and the agent stand for</summary>\n\n")
		lines(maxDetailsBytes, len(details), func(i int) string { return "- " + details[i].Text.Code() + "\n" })
		b.WriteString("\n</details>\n")
	}
	if len(r.Dangers) > 0 {
		b.WriteString("\n**Dangerous together**\n\n")
	}
	lines(maxDangersBytes, len(r.Dangers), func(i int) string {
		return "- " + r.Dangers[i].Text.then(Say(" (%s)", r.Dangers[i].Where())).Code() + "\n"
	})
	return b.String()
}

// Annotations returns the report for GitHub Actions.
func (r Report) Annotations() (list []annotate.Annotation) {
	add := func(level annotate.Level, title string, at Place, lines ...string) {
		if at.Before {
			lines = append(lines, "it was at "+at.Where())
			at = Place{}
		}
		list = append(list, annotate.Annotation{Level: level, File: at.File, Line: at.Line, Title: title, Lines: lines})
	}
	for _, f := range r.lines {
		level := annotate.Notice
		lines := []string{f.Text.String()}
		if f.Change == Widened {
			level = annotate.Error
		}
		if f.Example != nil {
			lines = append(lines, "for example: "+f.Example.String())
		}
		for _, detail := range f.Details {
			lines = append(lines, detail.Text.String())
		}
		add(level, fmt.Sprintf("%s %s", f.Change, f.Kind), f.Place, lines...)
	}
	for _, d := range r.Dangers {
		add(annotate.Warning, "dangerous together", d.Place, d.Text.String())
	}
	return list
}
