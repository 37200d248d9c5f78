package access_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/test/testenv"
)

func initRepository(top string) error {
	return git.Init(filepath.Join(top, ".git"), "sha1", "main", "")
}

func compile(t *testing.T, fields string) (*compiler.Spec, map[diag.Field]string) {
	t.Helper()
	top := t.TempDir()
	path := filepath.Join(top, compiler.SpecName)
	if strings.Contains(fields, "workspace: root:") {
		testenv.Check(t, initRepository(top))
		path = filepath.Join(top, "package", compiler.SpecName)
	}
	testenv.WriteFile(t, path, fields)
	spec, diags, err := compiler.Open(t.Context(), path, compiler.Options{Root: t.TempDir()})
	testenv.Check(t, cmp.Or(err, diags.Err()))
	unpinned, err := spec.PinKnown(t.Context())
	testenv.Check(t, err)
	return spec, unpinned
}

// summarize compiles some fields, with an image unless they name one.
func summarize(t *testing.T, fields string) access.Summary {
	t.Helper()
	if !strings.HasPrefix(fields, "image:") {
		fields += "\nimage: \"registry.test/app:1\""
	}
	spec, unpinned := compile(t, fields)
	return access.Summarize(spec.Plan(), access.Facts{Path: func(p string) string { return p }, Unpinned: unpinned, Strict: true})
}

// Each case of the file is two specs, each on a line, and then the findings.
func TestCompare(t *testing.T) {
	data, err := os.ReadFile("testdata/compare.txtar")
	testenv.Check(t, err)
	archive := txtar.Parse(data)
	for _, file := range archive.Files {
		t.Run(file.Name, func(t *testing.T) {
			t.Parallel()
			lines := strings.SplitN(string(file.Data), "\n", 3)
			// The earlier one goes through JSON, as an approval does.
			var before access.Summary
			stored, err := json.Marshal(summarize(t, lines[0]))
			testenv.Check(t, errors.Join(err, json.Unmarshal(stored, &before)))
			got := ""
			for _, f := range access.Compare(before, summarize(t, lines[1])) {
				if got += fmt.Sprintf("%s %s: %v", f.Change, f.Kind, f.Text); f.Example != nil {
					got += fmt.Sprintf(" [%v]", f.Example)
				}
				got += "\n"
			}
			if got != lines[2] {
				t.Errorf("got:\n%swant:\n%s", got, lines[2])
			}
		})
	}
}

func TestDangers(t *testing.T) {
	for fields, want := range map[string]string{
		`secrets: K: {}, egress: hosts: "a.test": requests: ["PUT /x"]`:                                         "the sandbox can read the real value of K, and upload it to a.test",
		`mounts: "/m": source: "~/m", prepare: {run: ["x"], egress: hosts: "a.test": {}}`:                       "in prepare, the sandbox can read the host's ~/m, and upload it to a.test",
		`secrets: K: {}, egress: {presets: ["github"], hosts: "a.test": requests: ["GET /**"]}`:                 "",
		`secrets: K: broker: hosts: ["a.example.org"], egress: hosts: "*.example.org": {}`:                      "",
		`secrets: K: {}, services: db: {image: "r.test/db", egress: hosts: "a.test": {}}`:                       "the sandbox can read the real value of K, and upload it to a.test",
		`egress: hosts: "a.test": {}, services: db: {image: "r.test/db", secrets: K: {}}`:                       "in service db, the sandbox can read the real value of K, and upload it to a.test",
		`secrets: K: {}, containers: {images: ["r.test/db"], egress: hosts: "a.test": {}}`:                      "the sandbox can read the real value of K, and upload it to a.test",
		`containers: {images: ["r.test/db"], egress: hosts: "*": {}}`:                                           "in containers, * is every public host, so anyone can receive what the sandbox sends",
		`secrets: K: {}, agent: "claude"`:                                                                       "",
		`secrets: K: {}, agent: {name: "claude", hosts: "a.test": requests: ["POST /x"]}`:                       "the sandbox can read the real value of K, and upload it to a.test",
		`agent: {name: "aider", install: {run: ["x"], egress: hosts: "*": {}}}`:                                 "while the agent is installed, * is every public host, so anyone can receive what the sandbox sends",
		`egress: hosts: "*.acme.github.io": {}`:                                                                 "",
		`egress: hosts: "*.amazonaws.com": {}`:                                                                  "anyone can get a name under *.amazonaws.com, and so receive what the sandbox sends",
		`secrets: K: broker: hosts: ["*.workers.dev"], egress: hosts: "acme.workers.dev": requests: ["GET /*"]`: "anyone can get a name under *.workers.dev, and so receive the real value of K",
	} {
		got := ""
		for _, d := range summarize(t, fields).Dangers() {
			got += d.Text.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}
