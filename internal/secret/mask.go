package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// minEncoded is the length below which an encoding of a value would match by chance.
const minEncoded = 8

// A needle is a text that gives a secret away.
type needle struct {
	name string
	text Value
}

// Needles are such texts.
type Needles []needle

// needlesFor returns a value and its usual encodings: for a URL, for JSON, and
// in base64 at each of the three offsets that it can have within a longer text.
func needlesFor(name, value string) Needles {
	quoted, _ := json.Marshal(value)
	inJSON := string(quoted[1 : len(quoted)-1])
	inURL := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	texts := []string{url.QueryEscape(value), inURL, strings.ReplaceAll(inURL, "%2F", "/"), url.PathEscape(value), egress.EscapePath(value), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)}
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
		// Only the characters that depend on the value alone.
		texts = append(texts, encoded[min(len(encoded), (offset*8+5)/6):max((offset*8+5)/6, (offset+len(value))*8/6)])
	}
	needles := Needles{{name, valueOf(value)}}
	for i, text := range texts {
		if len(text) >= minEncoded && text != value && slices.Index(texts, text) == i {
			needles = append(needles, needle{name, valueOf(text)})
		}
	}
	return needles
}

// Mask overwrites each secret in data with as many asterisks, so that a declared length stays true.
func (ns Needles) Mask(data []byte) {
	type span struct{ start, end int }
	var spans []span // found first, since one secret may overlap another
	for _, n := range ns {
		text := []byte(n.text())
		for at := 0; ; at++ {
			next := bytes.Index(data[at:], text)
			if at += next; next < 0 {
				break
			}
			spans = append(spans, span{at, at + len(text)})
		}
	}
	for _, s := range spans {
		for i := s.start; i < s.end; i++ {
			data[i] = '*'
		}
	}
}

// MaskString is Mask for a string.
func (ns Needles) MaskString(s string) string {
	data := []byte(s)
	ns.Mask(data)
	return string(data)
}

// Folded adds each text in lower case, as a host name would carry it.
func (ns Needles) Folded() Needles {
	folded := slices.Clone(ns)
	for _, n := range ns {
		folded = append(folded, needle{n.name, valueOf(strings.ToLower(n.text()))})
	}
	return folded
}

// undecided returns the length of the longest end of data that could be the start of a secret.
func (ns Needles) undecided(data []byte) (longest int) {
	for _, n := range ns {
		text := n.text()
		for size := min(len(text)-1, len(data)); size > longest; size-- {
			if tail := data[len(data)-size:]; tail[0] == text[0] && string(tail) == text[:size] {
				longest = size
			}
		}
	}
	return longest
}

// A Masker masks a stream. It holds back only bytes that could be the start of
// a secret, so an event or a line passes at once. It must be closed.
type Masker struct {
	w           io.Writer
	needles     Needles
	raw, masked []byte // what is held back, as it came and as it would go
}

// NewMasker returns a Masker that writes to w.
func (ns Needles) NewMasker(w io.Writer) *Masker { return &Masker{w: w, needles: ns} }

func (m *Masker) Write(p []byte) (int, error) {
	raw := slices.Concat(m.raw, p)
	masked := slices.Clone(raw)
	m.needles.Mask(masked)
	for i, c := range m.masked { // the end of a secret that has been passed on may begin another
		if c == '*' {
			masked[i] = c
		}
	}
	ready := len(raw) - m.needles.undecided(raw)
	m.raw, m.masked = slices.Clone(raw[ready:]), slices.Clone(masked[ready:])
	if ready == 0 {
		return len(p), nil
	}
	_, err := m.w.Write(masked[:ready])
	return len(p), err
}

// Close writes what was held back.
func (m *Masker) Close() (err error) {
	if len(m.masked) > 0 {
		_, err = m.w.Write(m.masked)
	}
	return err
}

// A Finder notes the first secret in what is written to it.
type Finder struct {
	Needles Needles
	Found   string // its name
	tail    []byte
}

func (f *Finder) Write(p []byte) (int, error) {
	f.tail = append(f.tail, p...)
	for _, n := range f.Needles {
		if f.Found == "" && bytes.Contains(f.tail, []byte(n.text())) {
			f.Found = n.name
		}
	}
	f.tail = append(f.tail[:0], f.tail[len(f.tail)-f.Needles.undecided(f.tail):]...)
	return len(p), nil
}
