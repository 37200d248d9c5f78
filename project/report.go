package project

import (
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Report is what [Review] finds. Its JSON is that of the review command.
type Report struct {
	// Widened says that the agent can do something that it could not.
	Widened bool
	// Findings has what widened first.
	Findings []Finding
	// Violations are the ways in which the spec passes the policy.
	Violations diag.List

	whole access.Report
}

// A Finding is one difference in meaning. Its text may come from a clone.
type Finding struct {
	Change string // "widened", "changed" or "narrowed"
	Kind   string // such as "mount" or "egress"
	Text   string
	Where  string // a file and a line
}

func newReport(whole access.Report, violations diag.List) *Report {
	r := &Report{Widened: whole.Widened, Violations: violations, whole: whole}
	for _, f := range whole.Findings {
		r.Findings = append(r.Findings, Finding{string(f.Change), f.Kind, f.Text.String(), f.Where()})
	}
	return r
}

// Verdict sums the report up in one sentence.
func (r *Report) Verdict() string { return r.whole.Verdict().String() }

// A TextStyle says how [Report.Text] writes.
type TextStyle struct {
	Colour  bool
	Details bool // Below each preset and agent, list what it stands for.
}

// Text returns the findings and the dangers as a table that is safe for a terminal.
func (r *Report) Text(style TextStyle) string {
	return r.whole.Text(text.Palette(style.Colour), style.Details)
}

// Markdown returns a comment for a pull request, in which no word of a spec is markup.
func (r *Report) Markdown() string { return r.whole.Markdown() }

// Annotations returns a line for GitHub Actions for each finding and danger.
func (r *Report) Annotations() (lines []string) {
	for _, a := range r.whole.Annotations() {
		lines = append(lines, a.String())
	}
	return lines
}

// MarshalJSON implements [json.Marshaler].
func (r *Report) MarshalJSON() ([]byte, error) { return fsutil.JSON(r.whole) }
