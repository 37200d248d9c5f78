// Package diag describes what is wrong with a spec, and where.
//
// A Diagnostic is data. [List.Write] renders it for people and encoding/json for programs.
package diag

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Severity says whether a diagnostic stops compilation.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A Pos is a span within one line. Lines and columns count from 1, columns in bytes.
type Pos struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	Length int    `json:"length,omitempty"`
}

// String returns "file:line:column", or the flag alone where one stands in place of the file.
func (p Pos) String() string {
	if strings.HasPrefix(p.File, "--") && p.Line <= 1 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// A Field is a path into the spec as CUE writes it: mounts."/data".mode, command[0].
type Field string

var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

// Key returns the field called name within f.
func (f Field) Key(name string) Field {
	if !identifier.MatchString(name) {
		name = strconv.Quote(name)
	}
	if f == "" {
		return Field(name)
	}
	return f + "." + Field(name)
}

// Index returns element i of the list f.
func (f Field) Index(i int) Field { return Field(fmt.Sprintf("%s[%d]", f, i)) }

// A Note points at another place that has a part in a diagnostic.
type Note struct {
	Pos
	Message string `json:"message"`
}

// String returns the position and the message. It is not escaped for a terminal.
func (n Note) String() string { return n.Pos.String() + ": " + n.Message }

// A Diagnostic is one mistake and its fix. Programs may rely on its position and its field; the wording may change.
type Diagnostic struct {
	Severity Severity `json:"severity"`
	Pos
	Field   Field  `json:"field,omitempty"`
	Message string `json:"message"`
	Source  string `json:"source,omitempty"` // the line at Pos
	Notes   []Note `json:"notes,omitempty"`
	Hint    string `json:"hint,omitempty"`
}

// String returns d on one line: "agent.cue:3:1: error: ...". It is not escaped for a terminal.
func (d Diagnostic) String() string { return fmt.Sprintf("%v: %s: %s", d.Pos, d.Severity, d.Message) }

// AsWarning returns d as a warning.
func (d Diagnostic) AsWarning() Diagnostic {
	d.Severity = Warning
	return d
}

// A List is the diagnostics of one spec. As an error, it holds at least one of severity Error.
type List []Diagnostic

// Err returns l if it holds an error, and nil otherwise.
func (l List) Err() error {
	if slices.ContainsFunc(l, func(d Diagnostic) bool { return d.Severity == Error }) {
		return l
	}
	return nil
}

// Error returns the position and the message of the first error. [List.Write] shows them all.
func (l List) Error() string {
	for _, d := range l {
		if d.Severity == Error {
			return d.Pos.String() + ": " + d.Message
		}
	}
	return "no errors"
}

// Sorted returns l in source order, without repeats. It is never nil.
func (l List) Sorted() List {
	l = append(List{}, l...)
	slices.SortStableFunc(l, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return slices.CompactFunc(l, func(a, b Diagnostic) bool { return a.Pos == b.Pos && a.Message == b.Message })
}
