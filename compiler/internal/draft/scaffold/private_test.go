package scaffold

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatPrepareGetsForPrivatePackages(t *testing.T) {
	t.Setenv("GOPRIVATE", "github.com/acme")
	t.Setenv("GONOPROXY", "")
	bin := t.TempDir() // The host has no Go.
	t.Setenv("PATH", bin)
	if err := os.WriteFile(filepath.Join(bin, "npm"), []byte("#!/bin/sh\necho https://usual.test/"), 0o700); err != nil {
		t.Fatal(err)
	}
	type files = map[string]string
	npmrc := func(content string) files { return files{".npmrc": content, "package.json": "{}"} }
	for name, c := range map[string]struct {
		files      files
		has, lacks []string // in the spec or the notices
	}{
		"the default registry": {
			files: npmrc("registry = https://n.acme.test/a/npm/ ; ours\n//n.acme.test/a/:_authToken=${ART}\n"),
			has:   []string{`"GET /a/npm/**"`, "secrets: ART: broker"}, lacks: []string{"NPM_TOKEN"},
		},
		"the usual registry": {files: npmrc("registry=https://usual.test/\n"), lacks: []string{"found the registry"}},
		"a token for the usual registry": {
			files: npmrc("//usual.test/:_authToken=${NPM_TOKEN}\n"),
			has:   []string{"NPM_TOKEN: {optional: true"}, lacks: []string{"private: true"},
		},
		"the hosts of Yarn's lock file": {
			files: files{"package.json": "{}", "yarn.lock": "a@1:\r\n  resolved \"https://alias.test/a.tgz#1\"\r\nb@1:\r\n  resolved \"http://alias.test/b.tgz\"\r\n" +
				"c@1:\n  resolved \"https://usual.test/c.tgz\"\nd@1:\n  resolved \"https://g.test/d.git#1\"\ne@1:\n  resolved \"http://192.0.2.1/e.tgz\"\n"},
			has:   []string{`"alias.test": {`, "ports: [443, 80]", `requests: ["GET /**", "HEAD /**"]`, "found alias.test in yarn.lock"},
			lacks: []string{"usual.test", "g.test", "192.0.2.1"},
		},
		"the hosts of npm's lock file": {
			files: files{
				"package.json": "{}", ".npmrc": "@a:registry=https://a.test/npm",
				"package-lock.json": `{"a": {"resolved": "https://a.test/npm/a.tgz"}, "b": {"resolved": "https://cdn.test/b.tgz", "url": "https://fund.test/"}}`,
			},
			has: []string{"found cdn.test in package-lock.json"}, lacks: []string{"fund.test", "a.test in package-lock"},
		},
		"a lock file with no spaces, and with odd ports": {
			files: files{"package.json": "{}", "package-lock.json": `{"a":{"resolved":"https://a.test:0443/a.tgz"},` +
				`"b":{"resolved":"https://b.test:99999/b.tgz"},"c":{"resolved":"https://c.test:0/c.tgz"}}`},
			has: []string{"found a.test in package-lock.json", "ports: [443]"}, lacks: []string{"b.test", "c.test"},
		},
		"the hosts of uv's lock file": {
			files: files{"pyproject.toml": "", "uv.lock": `wheels = [{ url = "https://files.pythonhosted.org/a.whl" }, { url = "https://w.test/b.whl" }]`},
			has:   []string{"found w.test in uv.lock"},
		},
		"an open registry": {files: npmrc("@jsr:registry=https://npm.jsr.io"), has: []string{`"npm.jsr.io"`}, lacks: []string{"NPM_TOKEN", "private: true"}},
		"a variable that is another registry's": {
			files: npmrc("@a:registry=https://a.test\n@b:registry=https://b.test\n//b.test/:_auth=${NPM_TOKEN}"),
			has:   []string{`NPM_TOKEN: broker: hosts: ["b.test"]`, `NPM_TOKEN_2: {optional: true, broker: hosts: ["a.test"]}`},
		},
		"an escaped path":    {files: npmrc("@a:registry=https://a.test/My%20Feed/%24HOME"), has: []string{"//a.test/My%20Feed/%24HOME/:_authToken"}},
		"a password for npm": {files: npmrc("@a:registry=https://a.test\n//a.test/:_password=${PW}"), has: []string{"_password in .npmrc cannot be brokered"}},
		"npm's git dependencies": {
			files: files{"package.json": `{"dependencies": {"a": "github:acme/a#v1", "b": "acme/b", "c": "git+ssh://git@g.test:x/c.git",
				"d": "git+ssh://git@g.test:2222/x/d.git", "e": "../e", "f": "npm:@x/f@1", "g": "git+https://g.test/*", "h": "file:x/h"}}`},
			has:   []string{`"github.com/acme/a"`, `"github.com/acme/b"`, `"g.test/x/c"`, `"g.test/x/d"`},
			lacks: []string{"g.test/*", "../e", "x/f", "x/h"},
		},
		"included requirements": {
			files: files{
				"requirements.txt": "-r more/base.txt\r\n# git+https://g.test/x/old\r\nlib @ git+ssh://git@g.test/x/lib.git@v1#egg=lib\r\n",
				"more/base.txt":    "-r ../requirements.txt\n-i \\\n https://${U}:${P}@p.test/simple\n",
			},
			has: []string{"login $U password $P", `env: U: "NAME"`, `"g.test/x/lib"`}, lacks: []string{"x/old"},
		},
		"a password for pip": {files: files{"requirements.txt": "-i https://me:hunter2@p.test/simple"}, has: []string{"holds a password"}, lacks: []string{"hunter2"}},
		"plain HTTP":         {files: files{"requirements.txt": "-i http://p.test/simple"}, has: []string{"is left out"}},
		"PyTorch": {
			files: files{"requirements.txt": "--extra-index-url https://download.pytorch.org/whl/cpu"},
			has:   []string{`"GET /whl/**"`}, lacks: []string{"PYTHON_INDEX_TOKEN"},
		},
		"indented TOML": {
			files: files{"pyproject.toml": "[project.urls]\ngit = 'https://g.test/x/self'\n[[tool.uv.index]]\n  url = 'https://p.test/root/dev/+simple/'\n" +
				"[tool.uv]\nextra-index-url = ['https://p.test/b/simple', 'https://q.test/simple']\nsources.lib = {git = 'ssh://git@g.test/x/lib'}"},
			has:   []string{`"GET /**"`, `"GET /b/**"`, `PYTHON_INDEX_TOKEN_2: {optional: true, broker: hosts: ["q.test"]}`, `"g.test/x/lib"`},
			lacks: []string{"x/self"},
		},
		"broken TOML":   {files: files{"pyproject.toml": "[[tool"}, has: []string{"not valid TOML"}},
		"broken go.mod": {files: files{"go.mod": "require ("}, has: []string{"go.mod is not valid"}},
		"Pipenv": {
			files: files{"Pipfile": "[[source]]\nurl = 'https://pypi.python.org/simple'\n[[source]]\nurl = 'https://me:$PW@p.test/simple'"},
			has:   []string{"login me password $PW"}, lacks: []string{"pypi.python.org"},
		},
		"replaced modules": {
			files: files{"go.mod": "module a\r\ngo 1.21\r\nrequire github.com/pub/x v1.0.0\r\nrequire github.com/acme/local v0.0.0\r\n" +
				"replace github.com/pub/x => github.com/acme/x v1.0.1\r\nreplace github.com/acme/local => ./local\r\n"},
			has: []string{`"github.com/acme/x"`}, lacks: []string{"acme/local"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for file, content := range c.files {
				path := filepath.Join(dir, file)
				if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			var notices []string
			d, err := Spec(t.Context(), Options{Dir: dir, Home: t.TempDir(), Agent: NoAgent}, func(s string) { notices = append(notices, s) })
			if err != nil {
				t.Fatal(err)
			}
			got := strings.Join(strings.Fields(strings.Join(notices, "\n")+"\n"+string(d.Bytes())), " ")
			for _, want := range c.has {
				if !strings.Contains(got, want) {
					t.Errorf("%s is not in: %s", want, got)
				}
			}
			for _, unwanted := range c.lacks {
				if strings.Contains(got, unwanted) {
					t.Errorf("%s is in: %s", unwanted, got)
				}
			}
		})
	}
}
