package eval

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cuelang.org/go/cue/errors"

	"github.com/agentspec/agentspec/compiler/diag"
)

func message(err errors.Error) string {
	format, args := err.Msg()
	msg := fmt.Sprintf(format, args...)
	if cause := errors.Unwrap(err); cause != nil {
		msg = strings.TrimPrefix(msg+": "+cause.Error(), ": ")
	}
	return msg
}

// positions lists the places in the spec that err involves.
func (e *evaluator) positions(err errors.Error) []diag.Pos {
	var list []diag.Pos
	for _, p := range errors.Positions(err) {
		if p.Filename() == e.src.File && p.Line() > 0 {
			list = append(list, diag.Pos{File: e.src.File, Line: p.Line(), Column: p.Column()})
		}
	}
	return list
}

// commonMistakes are habits from YAML, TOML and the shell, recognised in the line of a syntax error.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	hint    string // a template for Expand
}{
	{regexp.MustCompile(`^\s*#(\s|$)`), "comments start with //"},
	{regexp.MustCompile(`[“”‘’]`), `use straight quotes: "..."`},
	{regexp.MustCompile("\u00a0"), "replace the no-break space with an ordinary one"},
	{regexp.MustCompile(`^\s*(\w+)\s*=`), "a field is set with a colon:  $1: ..."},
	{regexp.MustCompile(`^[^"]*?(\w+(?:-\w+)+):`), `put the name in quotes: "$1"`},
	{regexp.MustCompile(`^\s*- `), `a list is written in brackets: ["a", "b"]`},
	{
		regexp.MustCompile(`^[^"]*?(?:"[^"]*"[^"]*?)*?(\w+):\s*(\d[\d.]*[A-Za-z]\w*)\s*(?:[,}]|//|$)`),
		`put the value in quotes:  $1: "$2"`,
	},
	{regexp.MustCompile(`^\s*(\w+):\s*([\w~.]*[/:.-][^\s",{}\[\]]*[^\s",{}\[\]:])\s*$`), `put the value in quotes:  $1: "$2"`},
	{regexp.MustCompile(`^[^"]*?\s(/[^\s:"]+):`), `put the name in quotes: "$1"`},
	{regexp.MustCompile(`^[^"]*(?:"[^"]*"[^"]*)*\s#\s`), "comments start with //"},
}

// syntaxError reports only the first error, since the rest follow from it.
func (e *evaluator) syntaxError(err error) {
	first := errors.Errors(err)[0]
	pos := diag.Pos{Line: first.Position().Line(), Column: first.Position().Column()}
	d := e.src.At(pos, "syntax error: "+message(first),
		`a spec is CUE: JSON with // comments, in which names need no quotes and line ends need no commas`)
	switch {
	case strings.Contains(d.Message, "EOF"):
		line := len(e.src.Lines)
		for line > 1 && strings.TrimSpace(e.src.Lines[line-1]) == "" {
			line--
		}
		end := diag.Pos{Line: line, Column: len(e.src.Lines[line-1]) + 1}
		d = e.src.At(end, d.Message, "the file ends early: close each { and [, and give each field a value")
	case strings.Contains(d.Message, "not terminated"):
		d.Hint = "close the quotes"
	case strings.Contains(d.Message, "escape"):
		d.Hint = `write a backslash as \\`
	}
	for _, mistake := range commonMistakes {
		if m := mistake.pattern.FindStringSubmatchIndex(d.Source); m != nil {
			d.Hint = string(mistake.pattern.ExpandString(nil, mistake.hint, d.Source, m))
			break
		}
	}
	e.report(d)
}

var unresolved = regexp.MustCompile(`^reference "(.*)" not found`)

// cueErrors reports the errors of evaluation itself, one for each field.
func (e *evaluator) cueErrors(field diag.Field, err error) {
	seen := map[string]bool{}
	for _, one := range errors.Errors(err) {
		path := strings.Join(one.Path(), ".")
		if seen[path] {
			continue
		}
		seen[path] = true
		d := e.src.AtValue(field, message(one), "correct the expression, or write the value out")
		places := e.positions(one)
		if len(places) > 0 {
			d = e.src.At(places[0], d.Message, d.Hint)
		}
		switch m := unresolved.FindStringSubmatch(d.Message); {
		case m != nil:
			d.Message = m[1] + " is not defined"
			d.Length = len(m[1])
			d.Hint = fmt.Sprintf("if it is text, put it in quotes: %q", m[1])
		case strings.HasPrefix(d.Message, "conflicting values") && len(places) > 1,
			strings.HasPrefix(d.Message, "incompatible list") && len(places) > 1:
			d = e.src.At(places[len(places)-1], path+" is set twice: "+d.Message,
				"keep one of them: in CUE a later value does not replace an earlier one")
			d.Notes = []diag.Note{{Pos: places[0], Message: "it is first set here"}}
		case strings.Contains(d.Message, "cycle"):
			d.Hint = "a value cannot depend on itself"
			if slices.ContainsFunc(e.diags, func(o diag.Diagnostic) bool { return o.Hint == d.Hint }) {
				continue // each field of one cycle reports it
			}
		case strings.Contains(d.Message, "unreferenced alias"):
			d.Hint = "a field is set with a colon, not with ="
		case strings.Contains(d.Message, "not used"):
			d.Hint = "remove it"
		}
		d.Field = field
		e.report(d)
	}
}
