package secret

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaskString overwrites each secret in s with as many asterisks, so that a declared length stays true.
func (ns Needles) MaskString(s string) string {
	if len(ns) == 0 {
		return s
	}
	return string(newSearch(ns).masked([]byte(s)))
}

// MaskHeader masks the names and values of a header. Servers change the case of both, so it finds a secret in any case.
func (ns Needles) MaskHeader(h http.Header) {
	if len(ns) == 0 || len(h) == 0 {
		return
	}
	var lower Needles
	for _, n := range ns {
		if len(n.text()) >= minEncoded { // a short one could be part of a name such as Content-Type
			lower = append(lower, n.withText(string(lowerASCII(n.text()))))
		}
	}
	exact := newSearch(ns)
	anyCase := newSearch(lower)
	maskAnyCase := func(text string, out []byte) string {
		for i, c := range anyCase.masked(lowerASCII(text)) {
			if c == '*' {
				out[i] = c
			}
		}
		return string(out)
	}
	for name, values := range maps.Clone(h) {
		for i, value := range values {
			values[i] = maskAnyCase(value, exact.masked([]byte(value)))
		}
		if masked := maskAnyCase(name, []byte(name)); masked != name {
			delete(h, name)
			h[masked] = values
		}
	}
}

// lowerASCII keeps the length of s, which strings.ToLower may not.
func lowerASCII(s string) []byte {
	lower := []byte(s)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c - 'A' + 'a'
		}
	}
	return lower
}

// Window returns a length that none of the needles reaches. It is the same for all values of up to 256 bytes,
// and then doubles with the longest value, so it says little of that value's length.
func (ns Needles) Window() int {
	size := 256
	for _, n := range ns {
		for size < n.valueSize {
			size *= 2
		}
	}
	return size*maxGrowth + 1
}

// A Masker masks a stream, for the needles of brokered secrets.
//
// The sandbox sees where the stream is cut into writes, so the cuts must not depend on a value. A brokered value is
// fit for a header, and so holds no line break or other control character. All up to the last such character passes
// at once. Of the rest, the last [Needles.Window] bytes wait for more, or for [Masker.Flush].
type Masker struct {
	w      io.Writer
	search *search

	text   []byte // the end of the current line, as it came
	passed int    // how much of text has been written; that part is kept because a secret may have begun in it
}

// NewMasker returns a Masker that writes to w.
func (ns Needles) NewMasker(w io.Writer) *Masker {
	return &Masker{w: w, search: newSearch(ns)}
}

// Replace returns a Masker that writes to w, and that goes on where old is. old may be nil.
func (ns Needles) Replace(old *Masker, w io.Writer) *Masker {
	m := ns.NewMasker(w)
	if old != nil {
		m.text = old.text
		m.passed = old.passed
	}
	return m
}

// ByLine adds each line of a value that has several, so that a [Masker] can mask a secret that was handed over.
func (ns Needles) ByLine() Needles {
	all := slices.Clone(ns)
	for _, n := range ns {
		for line := range strings.FieldsFuncSeq(n.text(), func(r rune) bool { return r < utf8.RuneSelf && isControl(byte(r)) }) {
			if line != n.text() && len(line) >= minEncoded {
				all = append(all, n.withText(line))
			}
		}
	}
	return all
}

func (m *Masker) Write(p []byte) (int, error) {
	m.text = append(m.text, p...)
	lineStart := afterLast(m.text, isControl)
	err := m.passUpTo(max(lineStart, len(m.text)-m.search.window))

	needless := max(lineStart, m.passed-m.search.window)
	m.text = slices.Clone(m.text[needless:]) // a stalled stream must not keep a large buffer
	m.passed -= needless
	return len(p), err
}

// Held returns the number of bytes that are held back.
func (m *Masker) Held() int { return len(m.text) - m.passed }

// Flush writes what is held back. If that ends within a secret, only the rest of the secret will be masked.
func (m *Masker) Flush() error { return m.passUpTo(len(m.text)) }

// FlushWords is Flush but for an unfinished last word, so it never cuts a secret that is ASCII with no space in it.
func (m *Masker) FlushWords() error {
	return m.passUpTo(afterLast(m.text, func(c byte) bool { return c == ' ' || c > '~' }))
}

func (m *Masker) passUpTo(end int) error {
	if end <= m.passed {
		return nil
	}
	ready := m.search.masked(m.text)[m.passed:end]
	m.passed = end
	_, err := m.w.Write(ready)
	return err
}

// isControl reports whether c is a byte that no header's value can hold. See RFC 9110, section 5.5.
func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }

// afterLast returns the position after the last byte that matches, or 0.
func afterLast(data []byte, matches func(byte) bool) int {
	end := len(data)
	for end > 0 && !matches(data[end-1]) {
		end--
	}
	return end
}
