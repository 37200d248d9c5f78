package draft

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/literal"

	"github.com/agentspec/agentspec/internal/base/text"
)

const width = 100

// order lists the top-level fields of a spec in the order in which they are written.
var order = []string{
	"image", "agent", "command", "sudo", "env", "path", "mounts", "caches", "secrets", "egress",
	"setup", "prepare", "services", "containers", "start", "ports", "limits",
}

// Bytes returns the spec as cue fmt would leave it.
func (d *Draft) Bytes() []byte {
	var b strings.Builder
	b.WriteString(comment(d.Heading))
	fields := d.written()
	slices.SortStableFunc(fields, func(a, b *Field) int { return slices.Index(order, a.name) - slices.Index(order, b.name) })
	for _, f := range fields {
		b.WriteString("\n" + f.line())
	}
	if d.Closing != "" {
		b.WriteString("\n" + d.Closing)
	}
	if len(d.Notes) > 0 {
		b.WriteString("\n// Not carried over:\n")
	}
	for _, n := range d.Notes {
		for _, line := range n.Lines() {
			b.WriteString("// " + line + "\n")
		}
	}
	// The compiler says more of a text that cannot be parsed than the formatter does.
	if formatted, err := format.Source([]byte(b.String())); err == nil {
		return formatted
	}
	return []byte(b.String())
}

// Lines words the note, with nothing in it that would end a comment or drive a terminal.
func (n Note) Lines() []string {
	var lines []string
	indent := "- "
	for _, line := range wrap(strings.Join(n.Settings, ", ") + ": " + n.Reason + ".") {
		lines = append(lines, indent+line)
		indent = "  "
	}
	if n.Instead != "" {
		lines = append(lines, "  Instead: "+text.Escape(n.Instead))
	}
	return lines
}

func wrap(s string) (lines []string) {
	for _, word := range strings.Fields(text.Escape(s)) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width-5 {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func comment(s string) string {
	var b strings.Builder
	for _, line := range wrap(s) {
		b.WriteString("// " + line + "\n")
	}
	return b.String()
}

// line writes f with its comments, and ends the line.
func (f *Field) line() string {
	s, remark := f.labelled()
	if f.name == "" {
		s += ","
	}
	if remark != "" {
		s += " // " + text.Escape(remark)
	}
	return comment(f.Comment) + s + "\n"
}

// labelled writes f in the shortest form that keeps its comments, and returns the remark that is to follow it.
func (f *Field) labelled() (s, remark string) {
	if f.name != "" {
		s = Label(f.name) + ": "
	}
	children := f.written()
	if len(children) == 0 {
		return s + f.value, f.Remark
	}
	open := "{"
	end := "}"
	if children[0].name == "" {
		open = "["
		end = "]"
	} else if len(children) == 1 && children[0].Comment == "" && Label(f.name) == f.name {
		inner, remark := children[0].labelled()
		return s + inner, cmp.Or(remark, f.Remark)
	}
	var lines, parts []string
	for _, c := range children {
		lines = append(lines, c.line())
		parts = append(parts, strings.TrimRight(lines[len(lines)-1], ",\n"))
	}
	commented := slices.ContainsFunc(children, func(c *Field) bool { return c.Comment != "" || c.Remark != "" })
	nested := slices.ContainsFunc(parts, func(part string) bool {
		return strings.Contains(part, "\n") || strings.Contains(part, " // ") || strings.HasSuffix(part, "}")
	})
	short := s + open + strings.Join(parts, ", ") + end
	if !commented && !nested && (len(short) < width-10 || len(parts) == 1) {
		return short, f.Remark
	}
	return s + open + "\n" + strings.Join(lines, "") + end, f.Remark
}

var (
	identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	keywords   = strings.Fields("true false null for in if let else try fallback otherwise func import package")
)

// Label writes a field's name.
func Label(name string) string {
	if identifier.MatchString(name) && !slices.Contains(keywords, name) {
		return name
	}
	return literal.Label.Quote(name)
}

// Quote writes a CUE string, between hashes if that spares it from backslashes.
func Quote(s string) string {
	printable := utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) })
	if printable && strings.ContainsAny(s, `"\`) && !strings.ContainsAny(s, "#\t") && s[0] != '"' {
		return `#"` + s + `"#`
	}
	return literal.String.Quote(s)
}
