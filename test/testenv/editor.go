package testenv

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
)

// OddNames are few, so that edits collide with what is there.
var OddNames = []string{"a", "b", "c.txt", "sp ace", "new\nline", "é", "\xff\xfe", `q"uo\te`, "-rf", ":(glob)*", "tab\t", "it's"}

// An Editor writes random shell scripts that change a tree.
type Editor struct{ *rand.Rand }

func (e Editor) path() string {
	p := "."
	for range 1 + e.IntN(3) {
		p += "/" + OddNames[min(e.IntN(len(OddNames)), e.IntN(len(OddNames)))]
	}
	return p
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// clearWay makes each parent of p a real directory, whatever it was.
func clearWay(p string) string {
	if dir := path.Dir(p); dir != "." {
		return clearWay(dir) + fmt.Sprintf("if [ -L %[1]s ] || [ ! -d %[1]s ]; then rm -f %[1]s; mkdir %[1]s; fi\n", quote("./"+dir))
	}
	return ""
}

func (e Editor) content() string {
	var b strings.Builder
	alphabet := [][]string{{`line\n`, `other\n`, `crlf\r\n`, "no end"}, {`\000`, `\377`, `\012`, "x"}}[e.IntN(2)]
	for range e.IntN(12) {
		b.WriteString(alphabet[e.IntN(len(alphabet))])
	}
	return b.String()
}

// Script returns one that makes a number of edits.
func (e Editor) Script(edits int) string {
	var b strings.Builder
	for range edits {
		p := e.path()
		b.WriteString(clearWay(p))
		ifFile := fmt.Sprintf("[ -L %[1]s ] || [ ! -f %[1]s ] || ", quote(p))
		switch e.IntN(8) {
		case 0, 1, 2:
			fmt.Fprintf(&b, "rm -rf %[1]s; printf '%s' >%[1]s\n", quote(p), e.content())
		case 3:
			fmt.Fprintf(&b, "%sprintf '%s' >>%s\n", ifFile, e.content(), quote(p))
		case 4:
			fmt.Fprintf(&b, "%schmod %s %s\n", ifFile, []string{"755", "644"}[e.IntN(2)], quote(p))
		case 5:
			fmt.Fprintf(&b, "rm -rf %[1]s; ln -s %s %[1]s\n", quote(p), quote([]string{e.path(), "..", "/absent"}[e.IntN(3)]))
		case 6:
			fmt.Fprintf(&b, "rm -rf %s\n", quote(p))
		case 7:
			to := e.path()
			fmt.Fprintf(&b, "if [ -e %[1]s ] && [ ! -L %[1]s ]; then mv %[1]s moving\n%srm -rf %[3]s; mv moving %[3]s; fi\n", quote(p), clearWay(to), quote(to))
		}
	}
	return b.String()
}
