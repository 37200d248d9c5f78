package activity

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const (
	// maxLine bounds a prompt or a message in a listing, in bytes.
	maxLine = 300
	// maxSearched is how much of a text is read for its first line. It is far more, so that no secret is cut in two.
	maxSearched = 64 << 10
)

// line returns the start of a hostile text as one line that is safe to show.
// It masks twice: a secret may hold white space, and one may come together once control characters are gone.
func (t *Tracker) line(s string) string {
	s = t.config.Mask(clip(s, maxSearched))
	s = strings.Map(withoutControl, ansi.Strip(strings.ToValidUTF8(s, "")))
	s = t.config.Mask(strings.Join(strings.Fields(s), " "))
	return text.Clip(text.Escape(text.Clip(s, maxLine)), maxLine)
}

func withoutControl(r rune) rune {
	if unicode.IsControl(r) && !unicode.IsSpace(r) {
		return -1
	}
	return r
}

// clip returns at most n bytes of s, in whole characters.
func clip(s string, n int) string { return strings.ToValidUTF8(s[:min(len(s), n)], "") }

// A tail keeps the end of what an agent prints.
type tail []byte

func (t *tail) add(p []byte) {
	*t = append(*t, p...)
	if len(*t) > 2*inside.MaxReportText {
		*t = append((*t)[:0], t.end()...)
	}
}

func (t *tail) end() []byte { return (*t)[max(0, len(*t)-inside.MaxReportText):] }

// take empties the tail, and returns its text without what a terminal adds.
func (t *tail) take() string {
	printed := ansi.Strip(strings.ToValidUTF8(string(t.end()), ""))
	*t = nil
	return strings.TrimSpace(strings.ReplaceAll(printed, "\r\n", "\n"))
}
