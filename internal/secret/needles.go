package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

const (
	// minEncoded is the length below which an encoding of a value would match by chance.
	minEncoded = 8
	// maxGrowth is the most bytes that an encoding makes of one byte, as JSON does with \u003c.
	maxGrowth = 6
	// maxLengths is the most different lengths that the needles of one value can have.
	maxLengths = 10
)

// A needle is a text that gives a secret away.
type needle struct {
	name      string
	text      Value
	hash      uint64 // the hash of text
	valueSize int    // the length of the value that text encodes

	// In base64, the characters on either side of text may hold some bits of the value too.
	bitsBefore, bitsAfter bool
}

func (n needle) withText(text string) needle {
	n.text = valueOf(text)
	n.hash = hashOf(text)
	return n
}

// Needles are the texts that give secrets away. Each stands for a whole value, so a match confirms no guess at a part.
type Needles []needle

// NeedlesFor returns the needles of a credential that no vault holds.
func NeedlesFor(name, value string) Needles { return needlesFor(name, value) }

// needlesFor returns a value and its usual encodings: for a URL, for JSON, and
// in base64 at each of the three offsets that it can have within a longer text.
func needlesFor(name, value string) Needles {
	plain := needle{name: name, valueSize: len(value)}
	needles := Needles{plain.withText(value)}
	add := func(n needle) {
		known := slices.ContainsFunc(needles, func(other needle) bool { return other.text() == n.text() })
		if !known && len(n.text()) >= minEncoded {
			needles = append(needles, n)
		}
	}

	inURL := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	quoted, _ := json.Marshal(value) // a string cannot fail
	inJSON := string(quoted[1 : len(quoted)-1])
	for _, text := range []string{
		url.QueryEscape(value), inURL, strings.ReplaceAll(inURL, "%2F", "/"), url.PathEscape(value), egress.EscapePath(value),
		inJSON, strings.ReplaceAll(inJSON, "/", `\/`),
	} {
		add(plain.withText(text))
	}

	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
		startBit := offset * 8
		endBit := (offset + len(value)) * 8
		// Only the characters from start to end depend on the value alone.
		start := (startBit + 5) / 6
		end := endBit / 6
		if start < end {
			n := plain.withText(encoded[start:end])
			n.bitsBefore = startBit%6 != 0
			n.bitsAfter = endBit%6 != 0
			add(n)
		}
	}
	return needles
}

// Folded adds each text in lower case, as a host name would carry it.
func (ns Needles) Folded() Needles {
	folded := slices.Clone(ns)
	for _, n := range ns {
		folded = append(folded, n.withText(strings.ToLower(n.text())))
	}
	return folded
}

// A Finder notes the first secret in what is written to it. Its speed depends on the
// values, so it is for stored changes and not for a stream that the sandbox can time.
type Finder struct {
	Needles Needles
	Found   string // the name of the first secret that was found
	tail    []byte
}

func (f *Finder) Write(p []byte) (int, error) {
	f.tail = append(f.tail, p...)
	longest := 0
	for _, n := range f.Needles {
		if f.Found == "" && bytes.Contains(f.tail, []byte(n.text())) {
			f.Found = n.name
		}
		longest = max(longest, len(n.text()))
	}
	f.tail = slices.Delete(f.tail, 0, max(0, len(f.tail)-longest))
	return len(p), nil
}
