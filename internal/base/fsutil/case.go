package fsutil

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Fold spells a path as a case-insensitive disk would compare it.
func Fold(p string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFD.String(p))
}

// FoldsCase reports whether the disk takes names in dir that differ only in case for the same.
// It writes a file there only if no name in dir has a letter.
func FoldsCase(dir string) bool {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		for _, other := range []string{strings.ToUpper(e.Name()), strings.ToLower(e.Name())} {
			if other != e.Name() && len(other) == utf8.RuneCountInString(other) {
				_, err := os.Lstat(filepath.Join(dir, other))
				return err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == other })
			}
		}
	}
	f, err := os.CreateTemp(dir, ".case")
	if err != nil {
		return false
	}
	f.Close()
	defer os.RemoveAll(f.Name())
	_, err = os.Lstat(filepath.Join(dir, strings.ToUpper(filepath.Base(f.Name()))))
	return err == nil
}

// caseMark is from a private use area, so no real name holds it.
const caseMark = "\uf8f0"

var markedLetter = regexp.MustCompile(caseMark + "[a-z]")

// MarkCase spells a path so that a case-insensitive disk keeps it apart from any that differs in the case of an ASCII letter.
func MarkCase(p string) string {
	var b strings.Builder
	for _, c := range []byte(p) {
		if 'A' <= c && c <= 'Z' {
			b.WriteString(caseMark)
			c += 'a' - 'A'
		}
		b.WriteByte(c)
	}
	return b.String()
}

// UnmarkCase undoes [MarkCase].
func UnmarkCase(p string) string {
	if !strings.Contains(p, caseMark) {
		return p
	}
	return markedLetter.ReplaceAllStringFunc(p, func(s string) string { return strings.ToUpper(s[len(caseMark):]) })
}
