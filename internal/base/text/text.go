// Package text makes untrusted strings safe to show, and words messages.
package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Escape spells out everything in s that a terminal would act on or hide, line breaks included.
// Tabs are kept, and so are the joiners and selectors that emoji and some scripts are written with.
func Escape(s string) string {
	var b strings.Builder
	before := ' '
	for len(s) > 0 {
		r, size := nextCharacter(s)
		after, _ := utf8.DecodeRuneInString(s[size:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case r != '\t' && invisible(r) && !shapes(before, r, after):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteString(s[:size])
		}
		before = r
		s = s[size:]
	}
	return b.String()
}

// Name returns a file name as it is, or quoted if it could be misread.
func Name(s string) string {
	if Escape(s) != s || strings.ContainsAny(s, "\t\"\\") || strings.TrimSpace(s) != s {
		return Escape(strconv.Quote(s)) // Quote takes fillers and selectors for printable.
	}
	return s
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Shell quotes s as one word of a command that the user may paste.
func Shell(s string) string {
	switch {
	case plainWord.MatchString(s):
		return s
	case Escape(s) == s:
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			fmt.Fprintf(&b, `\x%02x`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

// AnyShell quotes s as one word of a script for any sh, which may lack $'...'. It is not for a terminal.
func AnyShell(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// ShellLine quotes an argument list.
func ShellLine(args []string) string {
	words := make([]string, len(args))
	for i, a := range args {
		words[i] = Shell(a)
	}
	return strings.Join(words, " ")
}

// Code returns s as a Markdown code span that is safe in a table cell.
func Code(s string) string {
	s = strings.ReplaceAll(Escape(s), "|", `\x7c`)
	fence := "`"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	if fence != "`" || s == "" {
		s = " " + s + " "
	}
	return fence + s + fence
}

// Nearest returns the candidate that word is most likely a slip for.
func Nearest[S ~string](word string, candidates []S) (best S, ok bool) {
	const longestWord = 64
	if len(word) > longestWord {
		return best, false
	}
	word = strings.ToLower(word)
	limit := min(3, max(1, (len(word)+2)/3))
	for _, c := range candidates {
		lower := strings.ToLower(string(c))
		d := levenshtein.ComputeDistance(word, lower)
		if min(len(word), len(lower)) >= 3 && (strings.HasPrefix(lower, word) || strings.HasPrefix(word, lower)) {
			d = min(d, 1)
		}
		if d <= limit {
			best = c
			ok = true
			limit = d - 1
		}
	}
	return best, ok
}

// Join lists items in prose: "a, b or c".
func Join[S ~string](items []S, conjunction string) string {
	var b strings.Builder
	for i, item := range items {
		switch {
		case i == 0:
		case i == len(items)-1:
			b.WriteString(" " + conjunction + " ")
		default:
			b.WriteString(", ")
		}
		b.WriteString(string(item))
	}
	return b.String()
}

// Some lists the first few names and counts the rest.
func Some(names []string) string {
	const shown = 5
	var list []string
	for _, n := range names[:min(shown, len(names))] {
		list = append(list, Name(n))
	}
	if len(names) > shown {
		list = append(list, fmt.Sprintf("%d more", len(names)-shown))
	}
	return Join(list, "and")
}

// Count returns "1 file" or "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Clip shortens s to about n bytes.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n] + "..."
}

// EscapeJSON rewrites JSON to the same value in a spelling that is safe on a
// terminal. The encoder escapes only the C0 controls.
func EscapeJSON(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r < ' ' || !invisible(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// Size words a number of bytes, roughly.
func Size(n int64) string {
	value := float64(n)
	unit := ""
	for _, next := range []string{"KiB", "MiB", "GiB"} {
		if value >= 1024 {
			value /= 1024
			unit = next
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}
