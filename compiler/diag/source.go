package diag

import (
	"strings"
)

// A Place is where a field's label and its value were written.
type Place struct {
	Label Pos `json:"label"`
	Value Pos `json:"value"`
}

// A Source is a spec's text and the place of each field in it. Diagnostics are made from one.
type Source struct {
	File   string   // as the user named it
	Lines  []string // without their line breaks
	Places map[Field]Place
}

// NewSource returns the source for a file's text, with no places yet.
func NewSource(file, text string) *Source {
	return &Source{File: file, Lines: strings.Split(text, "\n"), Places: map[Field]Place{}}
}

// Place returns where f was written. For a default, that is where its nearest parent was.
func (s *Source) Place(f Field) Place {
	for f != "" {
		if p, ok := s.Places[f]; ok {
			return p
		}
		f = f[:max(0, strings.LastIndexAny(string(f), ".["))]
	}
	start := Pos{File: s.File, Line: 1, Column: 1}
	return Place{start, start}
}

// At returns an error at pos, which is in the spec if it names no file. The line of
// another file is left out: that is the user's own configuration, and may hold secrets.
func (s *Source) At(pos Pos, message, hint string) Diagnostic {
	if pos.File != "" && pos.File != s.File {
		return Diagnostic{Severity: Error, Pos: pos, Message: message, Hint: hint}
	}
	pos.File = s.File
	pos.Line = max(1, pos.Line)
	pos.Column = max(1, pos.Column)
	d := Diagnostic{Severity: Error, Pos: pos, Message: message, Hint: hint}
	if pos.Line <= len(s.Lines) {
		d.Source = s.Lines[pos.Line-1]
		// A spec on one long line would otherwise be repeated in full for each mistake.
		d.Source = d.Source[:min(len(d.Source), 1000)]
	}
	return d
}

// AtValue returns an error about the value of f.
func (s *Source) AtValue(f Field, message, hint string) Diagnostic {
	d := s.At(s.Place(f).Value, message, hint)
	d.Field = f
	return d
}

// AtLabel returns an error about the name or the presence of f.
func (s *Source) AtLabel(f Field, message, hint string) Diagnostic {
	d := s.At(s.Place(f).Label, message, hint)
	d.Field = f
	return d
}
