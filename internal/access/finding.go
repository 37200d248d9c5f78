package access

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Change is the direction of a finding.
type Change string

// The directions, in the order in which they are shown.
const (
	Widened  Change = "widened"
	Changed  Change = "changed" // neither wider nor narrower
	Narrowed Change = "narrowed"
)

// A Finding is one difference in meaning.
type Finding struct {
	Change  Change         `json:"change"`
	Kind    string         `json:"kind"`
	Text    Phrase         `json:"text"`
	Example *reach.Example `json:"example,omitempty"`
	Field   diag.Field     `json:"-"`
	Place

	// Details is set only by [Findings.Folded].
	Details Findings `json:"-"`

	part grant.Part
	lead Phrase // the words at the start of Text that name its scope
	spec string // tells the findings of several specs apart
}

// in puts the words that name a scope before the finding's text.
func (f *Finding) in(scope Phrase) {
	f.Text = scope.then(f.Text)
	f.lead = scope.then(f.lead)
}

// A Place is a line of a spec.
type Place struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Before bool   `json:"before,omitempty"` // it is the earlier spec's, since the later one has no such line
}

// PlaceOf returns where f was written, which may be a flag. A summary that was stored has no source, and so no places.
func PlaceOf(src *diag.Source, f diag.Field) Place {
	if src == nil {
		return Place{}
	}
	if flag, _, _ := strings.Cut(string(f), "."); strings.HasPrefix(flag, "--") {
		return Place{File: flag}
	}
	at := src.Place(f).Label
	return Place{File: at.File, Line: at.Line}
}

// Where returns "file:line".
func (p Place) Where() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Findings are the differences between two specs.
type Findings []Finding

// Only returns the findings of one direction.
func (list Findings) Only(c Change) Findings {
	return slices.DeleteFunc(slices.Clone(list), func(f Finding) bool { return f.Change != c })
}

// With returns the list with each finding of more whose text is not in it yet.
func (list Findings) With(more Findings) Findings {
	list = slices.Clone(list)
	for _, f := range more {
		if !slices.ContainsFunc(list, func(known Finding) bool { return known.Text.String() == f.Text.String() }) {
			list = append(list, f)
		}
	}
	return list.sorted()
}

// Of returns the findings as those of the spec at path, to be put with those of other specs.
func (list Findings) Of(path string) Findings {
	list = slices.Clone(list)
	for i := range list {
		list[i].spec = path
	}
	return list
}

func (list Findings) sorted() Findings {
	return slices.Concat(list.Only(Widened), list.Only(Changed), list.Only(Narrowed))
}

// A Phrase is a sentence that keeps a spec's words apart from agentspec's own, so that each format can make them harmless.
type Phrase struct {
	format string
	words  []string
}

// Say returns the phrase in which each %s of format, which must not come from a spec, stands for a word that may.
func Say[S ~string](format string, words ...S) Phrase {
	p := Phrase{format: format}
	for _, w := range words {
		p.words = append(p.words, string(w))
	}
	return p
}

// plain returns a phrase with no word of a spec.
func plain(s string) Phrase { return Phrase{format: s} }

// list returns "a, b and c".
func list[S ~string](words []S) Phrase {
	return Say(text.Join(slices.Repeat([]string{"%s"}, len(words)), "and"), words...)
}

// AboutFiles returns the finding that some files have changed, which the field f of a spec uses in some way.
func AboutFiles(change Change, src *diag.Source, f diag.Field, files []string, use ...Phrase) Finding {
	const shown = 5
	names := list(files)
	if len(files) > shown {
		names = list(append(files[:shown:shown], fmt.Sprint(len(files)-shown, " more")))
	}
	return Finding{Change: change, Kind: "file", Text: names.then(plain(" changed, which ")).then(use...), Field: f, Place: PlaceOf(src, f)}
}

func (p Phrase) then(more ...Phrase) Phrase {
	for _, next := range more {
		p = Phrase{p.format + next.format, slices.Concat(p.words, next.words)}
	}
	return p
}

// Render returns the sentence, with each of the spec's words as quote gives it.
func (p Phrase) Render(quote func(string) string) string {
	var b strings.Builder
	for i, part := range strings.Split(p.format, "%s") {
		if i > 0 {
			b.WriteString(quote(p.words[i-1]))
		}
		b.WriteString(part)
	}
	return b.String()
}

// String returns the sentence as it is. It is not escaped.
func (p Phrase) String() string { return p.Render(func(s string) string { return cmp.Or(s, `""`) }) }

// MarshalText implements [encoding.TextMarshaler].
func (p Phrase) MarshalText() ([]byte, error) { return []byte(p.String()), nil }
