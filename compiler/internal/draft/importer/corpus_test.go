package importer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/test/testenv"
)

// A realCase is a real repository's file, copied so that no repository around the corpus has a say.
type realCase struct{ name, dir, file string }

func corpus(t *testing.T) (cases []realCase) {
	t.Helper()
	shared, scratch := testenv.Shared(t, "corpus"), testenv.TempDir(t)
	testenv.Check(t, os.CopyFS(scratch, os.DirFS(shared)))
	sources, err := os.ReadFile(filepath.Join(shared, "SOURCES.tsv"))
	testenv.Check(t, err)
	for _, row := range strings.Split(strings.TrimSpace(string(sources)), "\n")[1:] {
		fields := strings.Split(row, "\t")
		if len(cases) > 0 && cases[len(cases)-1].name == fields[0] {
			continue
		}
		// The case has the last part of the path that the file has upstream.
		c := realCase{name: fields[0], dir: filepath.Join(scratch, fields[0])}
		for rest := fields[2]; rest != "" && c.file == ""; _, rest, _ = strings.Cut(rest, "/") {
			if _, err := os.Stat(filepath.Join(c.dir, rest)); err == nil {
				c.file = filepath.Join(c.dir, rest)
			}
		}
		cases = append(cases, c)
	}
	return cases
}

// specs imports a case. If the importer lists its services, it imports each of them.
func (c realCase) specs(t *testing.T) (map[string]spec, error) {
	t.Helper()
	s, err := tryImport(t, Options{Files: []string{c.file}})
	a, ok := errors.AsType[*advice.Error](err)
	if !ok || a.Option != advice.Service {
		service := regexp.MustCompile(`\(service\s+(?://\s+)?(\S+)\)`).FindStringSubmatch(s.text)
		return map[string]spec{append(service, "", "")[1]: s}, err
	}
	all := map[string]spec{}
	_, names, _ := strings.Cut(a.Hint, ": ")
	for name := range strings.SplitSeq(strings.Replace(names, " or ", ", ", 1), ", ") {
		if all[name], err = tryImport(t, Options{Files: []string{c.file}, Service: name}); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// harmless holds the reasons of the notes that leave a project whole: the sandbox does the same in its own way,
// or the corpus has no copy of a file.
var harmless = []string{
	"for the editor only", "starts and stops the sandbox in its own way", "an extension for other tools", "at least as strict already",
	"has a copy of the workspace alone", "the sandbox has it below", "runs as the image's USER", "every path of the sandbox is writable",
	"so the default is used", "is built in its place", "has the same number on the host's loopback", "none listens on the host",
	"can reach each of its services", "Compose does not start it", "the source does not exist here",
}

// whole reports whether all of a spec's notes are harmless.
func (s spec) whole() bool {
	_, notes, _ := strings.Cut(s.text, "// Not carried over:")
	for _, note := range strings.Split(notes, "\n// - ")[1:] {
		flat := strings.Join(strings.Fields(strings.ReplaceAll(note, "\n//", " ")), " ")
		if !slices.ContainsFunc(harmless, func(reason string) bool { return strings.Contains(flat, reason) }) {
			return false
		}
	}
	return true
}

func TestCorpus(t *testing.T) {
	t.Setenv("HOME", "/home/someone") // Compose's loader expands ~ by itself.
	var direct, listed, refused, whole, withDocker int
	for _, c := range corpus(t) {
		specs, err := c.specs(t)
		switch {
		case err != nil && strings.Contains(err.Error(), "${templateOption:imageVariant}"):
			refused++
			continue
		case err != nil:
			t.Fatalf("%s: %v", c.name, err)
		case len(specs) == 1:
			direct++
			for _, s := range specs {
				if s.whole() {
					whole++
				}
				if strings.Contains(s.text, noImages.instead) {
					withDocker++
				}
			}
		default:
			listed++
		}
		for _, s := range specs {
			s.says(t, "!"+c.dir, "!\ufdd0", `!\ufdd0`, "!has no such setting")
			for _, m := range s.Mounts {
				if strings.HasPrefix(m.Source, "~") || strings.HasPrefix(m.Source, "/") {
					t.Errorf("%s mounts %s", c.name, m.Source)
				}
			}
		}
	}
	manual, err := os.ReadFile(testenv.Top() + "/docs/import.md")
	testenv.Check(t, err)
	counts := fmt.Sprintf("Of %d real files, %d give a spec that `check` accepts, %d list their services and give one for each, and %d is refused", direct+listed+refused, direct, listed, refused)
	for _, want := range []string{counts, fmt.Sprintf("%d of them import whole", whole), fmt.Sprintf("%d of them ask for [Docker]", withDocker)} {
		if !strings.Contains(strings.Join(strings.Fields(string(manual)), " "), want) {
			t.Errorf("docs/import.md should say: %s", want)
		}
	}
}
