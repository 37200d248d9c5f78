package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/testenv"
)

// The names are few, so that edits collide with what is there.
var oddNames = []string{"a", "b", "c.txt", "sp ace", "new\nline", "é", "\xff\xfe", `q"uo\te`, "-rf", ":(glob)*", "tab\t", "it's"}

// An editor writes random shell scripts that change a tree.
type editor struct{ *rand.Rand }

func (e editor) path() string {
	p := "."
	for range 1 + e.IntN(3) {
		p += "/" + oddNames[min(e.IntN(len(oddNames)), e.IntN(len(oddNames)))]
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

func (e editor) content() string {
	var b strings.Builder
	alphabet := [][]string{{`line\n`, `other\n`, `crlf\r\n`, "no end"}, {`\000`, `\377`, `\012`, "x"}}[e.IntN(2)]
	for range e.IntN(12) {
		b.WriteString(alphabet[e.IntN(len(alphabet))])
	}
	return b.String()
}

func (e editor) script(edits int) string {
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

// TestRunThenApplyEqualsDirectEdits also holds that git apply takes the diff to the same tree.
func TestRunThenApplyEqualsDirectEdits(t *testing.T) {
	runtimes := testenv.Runtimes()
	for seed := range uint64(32) {
		rt := runtimes[int(seed)%len(runtimes)]
		t.Run(fmt.Sprintf("%d-%s", seed, rt.Name), func(t *testing.T) {
			t.Parallel()
			e := editor{rand.New(rand.NewPCG(seed, 1))}
			p := testenv.NewProject(t, rt, "host")
			p.Sh(e.script(25) + "git add -A\n" + e.script(5))
			p.Sh("find . -depth -type d -empty ! -path './.git/*' -delete") // as in git, an empty directory is no part of a tree
			direct, patched := filepath.Join(p.Root, "direct"), filepath.Join(p.Root, "patched")
			testenv.Check(t, fsutil.CopyTree(direct, p.Dir))
			testenv.Check(t, fsutil.CopyTree(patched, p.Dir))

			edits := e.script(20)
			p.Sh("cd ../direct\n" + edits)
			want := testenv.Tree(t, direct)
			p.Run("set -e\n" + edits).OK()
			testenv.Check(t, os.WriteFile(filepath.Join(p.Root, "patch"), []byte(p.Agentspec("diff").OK().Stdout), 0o600))
			apply := []string{"apply"}
			for _, name := range oddNames {
				apply = append(apply, "--allow="+name)
			}
			p.Agentspec(apply...).OK()
			if got := testenv.Tree(t, p.Dir); !maps.Equal(got, want) {
				t.Errorf("after apply:\n%q\nwant:\n%q", got, want)
			}
			p.Sh("cd ../patched; git apply --whitespace=nowarn ../patch")
			if got := testenv.Tree(t, patched); !maps.Equal(got, want) {
				t.Errorf("after git apply:\n%q\nwant:\n%q", got, want)
			}
		})
	}
}
