package importer

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentspec/agentspec/internal/base/advice"
)

// A reference stands in a text for a value that the importer must not or cannot
// know. It is written between code points that Unicode reserves for such use.
type reference struct {
	kind referenceKind
	name string
	file string // the number, in decimal, of the private env file that sets it, if that is known
}

type referenceKind byte

const (
	onHost      referenceKind = 'h' // a variable of the host
	required    referenceKind = 'r' // one that must be set
	inPrivate   referenceKind = 'p' // one whose value is in an env file that is not checked in
	defaulted   referenceKind = 'd' // one whose default follows; it stands for no text
	inImage     referenceKind = 'i' // a variable of the image
	placeholder referenceKind = 't' // an option of a template that was never applied
)

var referencePattern = regexp.MustCompile("\ufdd0([hrpdit])([^\ufdd0-\ufdd2]*)\ufdd2([0-9]*)\ufdd1")

func (r reference) String() string {
	return "\ufdd0" + string(r.kind) + r.name + "\ufdd2" + r.file + "\ufdd1"
}

// soleReference returns the reference that is all of s.
func soleReference(s string) (reference, bool) {
	refs := references(s)
	if len(refs) != 1 || s != refs[0].String() {
		return reference{}, false
	}
	return refs[0], true
}

func references(s string) (found []reference) {
	for _, m := range referencePattern.FindAllStringSubmatch(s, -1) {
		found = append(found, reference{referenceKind(m[1][0]), m[2], m[3]})
	}
	return found
}

func replaceReferences(s string, by func(reference) string) string {
	return referencePattern.ReplaceAllStringFunc(s, func(m string) string { return by(references(m)[0]) })
}

// formatReferences writes the references in s for people.
func formatReferences(s string) string {
	return replaceReferences(s, func(r reference) string {
		switch r.kind {
		case defaulted:
			return ""
		case placeholder:
			return "${templateOption:" + r.name + "}"
		}
		return "${" + r.name + "}"
	})
}

// unresolved says why s cannot be written as it is, if it holds a reference.
func unresolved(s string) (refusal, bool) {
	for _, r := range references(s) {
		switch r.kind {
		case placeholder:
			return refusal{
				"it holds the placeholder of a template that was never applied",
				"write the value in its place, and import again",
			}, true
		case inImage:
			return refusal{
				"it depends on a variable of the image, and values in a spec are literal",
				"see the value with  agentspec run -- env  and write it out",
			}, true
		case inPrivate:
			return refusal{
				"it depends on an env file that is not checked in, whose values are never written to a spec",
				"write the value out, if it is no secret",
			}, true
		case onHost, required:
			return refusal{
				"it depends on a variable of the host, whose values are never written to a spec",
				"write the value out, if it is no secret",
			}, true
		}
	}
	return refusal{}, false
}

// checkLiteral reports whether s is free of references, and else notes the setting.
func (im *importer) checkLiteral(setting, s string) bool {
	r, open := unresolved(s)
	if open {
		im.omit(setting, r)
	}
	return !open
}

// requireLiteral returns an error if s holds a reference. It is for a setting without which there is no spec.
func (im *importer) requireLiteral(setting, s string) error {
	if r, open := unresolved(s); open {
		name := references(s)[0].name
		err := fmt.Errorf("%s is %q: %s", setting, im.shown(s), r.reason)
		return advice.About(advice.Variable, name, err, "give "+name+" a default or a value in .env.example, and import again")
	}
	return nil
}

func (im *importer) noteDefault(name string) {
	im.omit("${"+name+"}", refusal{reason: "the host's variables are not read, so the default is used"})
}

// replacePath replaces the directory from by to, wherever a path in s starts with it.
func replacePath(s, from, to string) string { return moves{{from, to}}.apply(s) }

// moves lists directories that have another path in the sandbox, the longest first.
type moves []move

type move struct{ from, to string }

func (m moves) apply(s string) string {
	inName := func(i int) bool {
		if i < 0 || i >= len(s) {
			return false
		}
		c := rune(s[i])
		return c >= utf8.RuneSelf || unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("._-~", c)
	}
	var b strings.Builder
next:
	for i := 0; i < len(s); {
		if s[i] == '/' && !inName(i-1) && (i == 0 || s[i-1] != '}' && s[i-1] != ')') {
			for _, move := range m {
				isHost := i > 0 && s[i-1] == '/' && strings.Count(move.from, "/") == 1 // as in http://app
				if len(move.from) > 1 && !isHost && strings.HasPrefix(s[i:], move.from) && !inName(i+len(move.from)) {
					b.WriteString(move.to)
					i += len(move.from)
					continue next
				}
			}
		}
		b.WriteByte(s[i])
		i++
	}
	return b.String()
}
