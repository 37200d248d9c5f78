package importer

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"cuelang.org/go/cue/literal"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	specfile "github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/test/testenv"
)

// spec is what the tests look at of an imported spec, once the compiler has read it.
type spec struct {
	*plan.Plan
	text string
}

// repository writes a txtar archive to a new git repository, beside a home, and adds it all.
func repository(t *testing.T, archive string) string {
	t.Helper()
	dir := filepath.Join(testenv.TempDir(t), "repo")
	for _, f := range txtar.Parse([]byte(archive)).Files {
		testenv.WriteFile(t, filepath.Join(dir, f.Name), string(f.Data))
	}
	for _, args := range [][]string{{"init", "-q"}, {"add", "."}} {
		_, err := git.Repo{Top: dir, GitDir: dir + "/.git"}.User().Output(t.Context(), nil, args...)
		testenv.Check(t, err)
	}
	return dir
}

func tryImport(t *testing.T, o Options) (spec, error) {
	t.Helper()
	o.Home = cmp.Or(o.Home, "/home/someone")
	result, err := Import(t.Context(), o)
	if err != nil {
		return spec{}, err
	}
	file := filepath.Join(t.TempDir(), specfile.Name)
	testenv.WriteFile(t, file, string(result.Bytes()))
	compiled, diags, err := specfile.Load(t.Context(), file)
	if err := errors.Join(err, diags.Err()); err != nil {
		t.Fatalf("%v, in:\n%s", err, result.Bytes())
	}
	return spec{compiled.Plan, string(result.Bytes())}, nil
}

// imported imports the first file of an archive.
func imported(t *testing.T, archive string) spec {
	t.Helper()
	s, err := tryImport(t, Options{Files: []string{filepath.Join(repository(t, archive), txtar.Parse([]byte(archive)).Files[0].Name)}})
	testenv.Check(t, err)
	return s
}

// says wants each text in the spec, wherever its comments wrap. One that starts with "!" must be absent.
func (s spec) says(t *testing.T, texts ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(strings.ReplaceAll(s.text, "\n//", " ")), " ")
	for _, want := range texts {
		if want, absent := strings.CutPrefix(want, "!"); strings.Contains(flat, want) == absent {
			t.Errorf("%q: want it absent: %v, in:\n%s", want, absent, s.text)
		}
	}
}

func (s spec) grants() (texts []string) {
	for _, g := range access.Grants(s.Plan, access.AsWritten) {
		texts = append(texts, g.Text)
	}
	return texts
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func TestDevcontainerVariables(t *testing.T) {
	t.Setenv("SET_HERE", "from-the-host")
	s := imported(t, `-- .devcontainer/devcontainer.json --
{ // a comment
	"image": "debian:${localEnv:TAG:13}", /* another */
	"runArgs": ["-e", "SET_HERE", "--env=A=1", "-eB=2", "-it"],
	"containerEnv": {
		"URL": "${localEnv:UNSET:https://a.test:8443/b}", "TOKEN": "${env:SET_HERE}", "MIXED": "Bearer ${localEnv:SET_HERE}",
		"HERE": "${localWorkspaceFolder}/x:${containerWorkspaceFolder}/y", "NAME": "${localWorkspaceFolderBasename} ${containerWorkspaceFolderBasename}",
		"GONE": "1", "NUMBER": 1.50, "CUE": "\\(1+1) \"q\" \n}", "1BAD": "x",
	},
	"remoteEnv": {"A": "${containerEnv:A}${containerEnv:B}${containerEnv:C:3}", "GONE": null, "PATH": "${containerWorkspaceFolder}/bin:${containerEnv:PATH}:/opt/x", "OWN": "${containerEnv:LANG}"},
	"secrets": {"API_KEY": {"description": "d"}},
} // no line break follows`)
	equal(t, s.Image.Ref, "docker.io/library/debian:13")
	equal(t, s.Env, map[string]string{
		"A": "123", "B": "2", "URL": "https://a.test:8443/b", "HERE": "/workspace/x:/workspace/y", "NAME": "repo repo", "NUMBER": "1.50", "CUE": "\\(1+1) \"q\" \n}",
	})
	equal(t, s.Path, []string{"/workspace/bin", "$PATH", "/opt/x"})
	var sources []string
	for _, secret := range s.Secrets {
		sources = append(sources, secret.Name+"<"+secret.From.Env)
	}
	equal(t, sources, []string{"API_KEY<API_KEY", "MIXED<MIXED", "SET_HERE<SET_HERE", "TOKEN<SET_HERE"})
	s.says(t, "!from-the-host", "Bearer ${SET_HERE}", "variable OWN", "variable 1BAD", "remoteEnv.GONE")
}

func TestNothingDangerousBecomesAGrant(t *testing.T) {
	t.Setenv("HOME", "/home/someone") // where compose-go finds "~"
	for name, archive := range map[string]string{
		"devcontainer": `-- .devcontainer.json --
{"image": "debian", "privileged": true, "capAdd": ["NET_ADMIN"], "initializeCommand": {"a": ["touch", "ran\nports: [1]"]}, "novel": 1,
 "runArgs": ["--cap-add", "SYS_ADMIN", "--network=host", "--device /dev/kvm", "-v", "/:/host", "--volume=/var/run/docker.sock:/d"],
 "mounts": ["source=${localEnv:HOME}${localEnv:USERPROFILE}/.ssh,target=/keys,type=bind", "source=${localEnv:UNSET}/,target=/unset,type=bind",
   {"type": "bind", "source": "${localEnv:HOME}", "target": "/h"}, "type=bind,src=/etc,dst=/e,ro", "type=bind,src=/no/such,dst=/n", "type=bind,src=.env,dst=/v"],
 "features": {"ghcr.io/devcontainers/features/docker-in-docker:2": {}}}
-- .gitignore --
.env
-- .env --
`,
		"compose": `-- compose.yaml --
services:
  app:
    image: debian
    privileged: true
    novel: 1
    cap_add: [NET_ADMIN, SYS_ADMIN]
    network_mode: host
    devices: [/dev/kvm]
    secrets: [key]
    volumes: ["/:/host", "/var/run/docker.sock:/d", "${HOME}/.ssh:/keys", "${UNSET}/:/unset", "~:/h", "/etc:/e:ro", "/no/such:/n", "./.env:/v"]
  db: {image: "postgres:18"}
secrets:
  key: {file: /etc/hostname}
-- .gitignore --
.env
-- .env --
`,
	} {
		t.Run(name, func(t *testing.T) {
			s := imported(t, archive)
			equal(t, s.grants(), nil)
			s.says(t, "privileged", "NET_ADMIN", "SYS_ADMIN", "host: the sandbox has no network", "/dev/kvm", "at /host", "docker.sock", "~/.ssh", "use your keys from the host", "${UNSET}",
				"at /h:", "at /e", "at /n: the source does not exist", "at /v: git ignores it", "novel")
			if name == "compose" {
				s.says(t, `services: db: image: "postgres:18"`, "!127.0.0.1", "secret key")
			} else {
				s.says(t, "initializeCommand.a", "docker-in-docker")
			}
		})
	}
}

func TestMounts(t *testing.T) {
	data := testenv.TempDir(t)
	dir := repository(t, fmt.Sprintf(`-- .devcontainer.json --
{"image": "debian", "workspaceFolder": "/src", "workspaceMount": "source=${localWorkspaceFolder},target=/src,type=bind", "mounts": [
	"source=%[1]s,target=/ro,type=bind,readonly", "type=bind, dst=/rw, src=%[1]s, readonly=false", {"type": "bind", "source": "${localWorkspaceFolder}/rc", "target": "/root/.rc"},
	"source=m-${devcontainerId},target=/src/node_modules,type=volume", "source=c,target=/home/vscode/.cache", "type=bind,src=keys,dst=/linked", "type=bind,src=%[1]s,dst=/proc/x"]}
-- rc --
`, data))
	home := testenv.TempDir(t)
	testenv.Check(t, errors.Join(os.Mkdir(home+"/notes", 0o700), os.Symlink(home+"/notes", dir+"/keys")))
	s, err := tryImport(t, Options{Files: []string{dir + "/.devcontainer.json"}, Home: home})
	testenv.Check(t, err)
	equal(t, s.grants(), []string{fmt.Sprintf(`read %q, at "/ro"`, data), fmt.Sprintf(`read and write %q, at "/rw"`, data), `read "rc", at "~/.rc"`})
	equal(t, s.Caches, []string{"/workspace/node_modules", "~/.cache"})
	s.says(t, "at /linked: it is in your home", "/proc belongs to the sandbox")
}

func TestBuildFeaturesAndLifecycle(t *testing.T) {
	s := imported(t, `-- .devcontainer/go/devcontainer.json --
{"dockerFile": "../Dockerfile", "build": {"target": "dev", "args": {"V": "1", "U": "${localEnv:USER}"}},
 "features": {"ghcr.io/a/b/z:1": {"n": 2, "t": "${templateOption:t}", "b": true}, "../tools": "3", "git": "latest", "ghcr.io/a/b/off": false},
 "overrideFeatureInstallOrder": ["ghcr.io/a/b/z"], "forwardPorts": [3000, "localhost:3001", "db:5432", 3128], "appPort": "8080:80", "hostRequirements": {"cpus": 2, "memory": "8gb"},
 "userEnvProbe": "none", "postAttachCommand": "npm start", "postStartCommand": ["echo", "it's", "${localEnv:TOKEN}", ""],
 "onCreateCommand": "sudo apt-get update && sudo apt-get install -y jq\n./setup.sh", "postCreateCommand": {"b": "sudo -u dev chown x y", "a": ["go", "mod", "download"], "c": ["echo", "${localEnv:OWN}"]}}
-- .devcontainer/Dockerfile --
FROM ubuntu:24.04 AS dev
-- setup.sh --
# cargo is not used
pip install x
`)
	equal(t, *s.Image.Build, plan.Recipe{Dockerfile: ".devcontainer/Dockerfile", Context: ".devcontainer", Target: "dev", Args: map[string]string{"V": "1"}})
	var features []string
	for _, f := range s.Setup.Features {
		features = append(features, fmt.Sprint(f.Ref, f.Options))
	}
	equal(t, features, []string{"ghcr.io/a/b/z:1map[b:true n:2]", "./.devcontainer/toolsmap[version:3]", "ghcr.io/devcontainers/features/git:1map[version:latest]"})
	equal(t, s.Setup.Run, []string{"apt-get update && apt-get install -y jq"})
	equal(t, s.Prepare.Run, []string{"./setup.sh", "go mod download", "chown x y", `echo "${OWN}"`})
	equal(t, s.Prepare.Secrets[0].Name, "OWN")
	equal(t, s.startLines(), []string{"postAttach: npm start", `postStart: echo 'it'\''s' "${TOKEN}" ''`})
	equal(t, s.Secrets[0].Name, "TOKEN")
	equal(t, s.Ports, []uint16{80, 3000, 3001})
	equal(t, s.Limits, plan.Limits{CPUs: 2, Memory: 8 << 30})
	s.says(t, `presets: ["ubuntu", "github"]`, `presets: ["pypi", "go"]`, "npm start", "build argument U", "option t of z", "forwardPorts db:5432: each run has its own", "forwardPorts 3128")
}

const composeProject = `-- deploy/compose.yaml --
include: [{path: ../other/compose.yaml}]
services:
  app:
    extends: {file: base.yaml, service: base}
    image: "debian:${TAG}"
    env_file: [app.env, {path: absent.env, required: false}]
    environment:
      - PLAIN=$$1 ${TAG:+tagged} ${UNSET:-${TAG}}
      - TAG
      - NEEDED=${ON_HOST:?set it}
    ports: ["${PORT}:80", "9000-9001", "53:53/udp"]
    volumes: ["..:/app"]
    working_dir: /app
    command: sh -c "cd /app/src && make" && lost
    mem_limit: 512m
    deploy: {resources: {limits: {cpus: "0.5", pids: 100}}}
    secrets: [{source: db-password, target: pw}, token]
  debug: {image: busybox, profiles: [debug]}
secrets:
  db-password: {file: pw.txt}
  token: {environment: CI_TOKEN}
-- deploy/compose.override.yaml --
services: {app: {environment: {LAST: override}}}
-- deploy/base.yaml --
services: {base: {environment: {LAST: base, BASE: "${TAG}"}}}
-- deploy/.env --
TAG=13
-- deploy/app.env --
export QUOTED="a b" # a comment
LAST=file
DERIVED=${QUOTED}/${TAG}/${UNSET:-d}
-- other/compose.yaml --
services: {cache: {image: "redis:${V}", ports: ["16379:6379"]}}
-- other/.env --
V=8
`

func TestCompose(t *testing.T) {
	s := imported(t, composeProject)
	equal(t, s.Image.Ref, "docker.io/library/debian:13")
	equal(t, s.Env, map[string]string{"PLAIN": "$1 tagged 13", "TAG": "13", "LAST": "override", "BASE": "13", "QUOTED": "a b", "DERIVED": "a b/13/d"})
	equal(t, s.Command, []string{"sh", "-c", "cd /workspace/src && make"})
	equal(t, s.Ports, []uint16{80, 9000, 9001})
	equal(t, s.Limits, plan.Limits{CPUs: 0.5, Memory: 512 << 20, Pids: 100})
	s.says(t, `from: file: "deploy/pw.txt"`, `file: "/run/secrets/pw"`, `from: env: "CI_TOKEN"`, `NEEDED: {from: env: "ON_HOST", env: true}`,
		`services: cache: {image: "redis:8", ports: [6379]}`, "service debug", "absent.env", "53/udp", "the end of command")
}

func TestPrivateValuesAreNeverWritten(t *testing.T) {
	t.Setenv("ON_HOST", "hidden-host")
	dir := repository(t, `-- compose.yaml --
include: [inner/compose.yaml]
services:
  app:
    build: {context: ., args: [KEY, "B=${KEY}", "C=${KEY:-default}"]}
    env_file: [own.env, public.env, linked.env, ../outside.env, new.env]
    environment: {A: "${KEY}", B: "x${KEY:-d}", KEY: null, H: "${ON_HOST}", ON_HOST: null}
    command: ["run", "${KEY}"]
    volumes: ["./${KEY}:/a"]
    ports: ["${KEY}"]
    mem_limit: ${KEY}
    privileged: ${KEY}
    hostname: ${KEY}
-- inner/compose.yaml --
services:
  inner: {image: "debian:${INNER:-13}", environment: [INNER, "J=${INNER}"], build: {context: ., args: [INNER]}}
-- .gitignore --
.env
own.env
-- .env --
KEY=hidden-key
-- inner/.env --
INNER=hidden-inner
-- own.env --
OWN=hidden-own
-- public.env --
VIA=${OWN}${KEY}
-- ../outside.env --
OUT=hidden-outside
`)
	testenv.Check(t, os.Symlink("own.env", dir+"/linked.env"))
	testenv.WriteFile(t, dir+"/new.env", "API_TOKEN=hidden-untracked\nLEVEL=debug\n")
	for service, want := range map[string][]string{"app": {"A", "API_TOKEN", "B", "H", "KEY", "ON_HOST", "OWN", "VIA"}, "inner": {"INNER", "J"}} {
		s, err := tryImport(t, Options{Files: []string{dir + "/compose.yaml"}, Service: service})
		testenv.Check(t, err)
		var names []string
		for _, secret := range s.Secrets {
			names = append(names, secret.Name)
		}
		equal(t, names, want)
		s.says(t, "!hidden", "!"+dir)
	}
	testenv.Check(t, os.RemoveAll(dir+"/.git")) // .gitignore counts outside a repository too
	testenv.Check(t, os.Remove(dir+"/new.env"))
	s, err := tryImport(t, Options{Files: []string{dir + "/compose.yaml"}, Service: "app"})
	testenv.Check(t, err)
	s.says(t, "!hidden")
}

func TestAPrivateComposeFileIsNotQuoted(t *testing.T) {
	const rest = `
-- compose.yaml --
services: {app: {image: debian, environment: {LEVEL: debug}}}
-- .gitignore --
own.yaml
-- own.yaml --
services: {app: {image: debian, environment: [KEY=hidden]}}
`
	for _, first := range []string{
		"-- .devcontainer.json --\n" + `{"dockerComposeFile": ["compose.yaml", "own.yaml"], "service": "app"}`,
		"-- includes.yaml --\ninclude: [{path: [compose.yaml, own.yaml]}]",
		"-- extends.yaml --\nservices: {app: {extends: {file: own.yaml, service: app}, environment: {LEVEL: debug}}}",
	} {
		s := imported(t, first+rest)
		s.says(t, "!hidden", "export it from ./own.yaml")
		equal(t, s.Env, map[string]string{"LEVEL": "debug"})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, archive := range []string{composeProject, "-- .devcontainer.json --\n{\n  // c\n  \"image\": \"debian\",\n  \"runArgs\": [\"--env-file\", \"e\"]\n}\n-- e --\nA=1\nB=2\n"} {
		clean := imported(t, archive)
		for name, save := range map[string]func(string) string{
			"BOM and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
			"tabs":         func(s string) string { return strings.ReplaceAll(s, "  ", "\t") },
			"UTF-16":       func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" },
		} {
			dir, files := repository(t, archive), txtar.Parse([]byte(archive)).Files
			for _, f := range files {
				if name != "UTF-16" || f.Name != "other/.env" { // which compose-go reads by itself
					testenv.WriteFile(t, filepath.Join(dir, f.Name), save(string(f.Data)))
				}
			}
			if s, err := tryImport(t, Options{Files: []string{filepath.Join(dir, files[0].Name)}}); err != nil || s.text != clean.text {
				t.Errorf("%s with %s: %v\n%s", files[0].Name, name, err, s.text)
			}
		}
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"devcontainer.json", "{\n\"image\": }", "line 2"},
		{"devcontainer.json", "[]", "cannot be a JSON array"},
		{"devcontainer.json", "{}", "has none of image"},
		{"devcontainer.json", `{"image": 1}`, "image must be a string"},
		{"devcontainer.json", `{"image": "a:${localEnv:TAG}"}`, "${TAG}"},
		{"devcontainer.json", `{"image": "NOT VALID"}`, "not the name of an image"},
		{"devcontainer.json", `{"build": {"dockerfile": "../../D"}}`, "outside the workspace"},
		{"devcontainer.json", `{"dockerComposeFile": "absent.yml", "service": "a"}`, "absent.yml"},
		{"devcontainer.json", strings.Repeat("[", 100_000), "more than 20000"},
		{"devcontainer.json", strings.Repeat(" ", maxFileSize+1), "larger than 1 MiB"},
		{"compose.yaml", "", "compose.yaml"},
		{"compose.yaml", "services:\n          a:\n\t image: x\n            user: y", "line 3 is indented by a tab"},
		{"compose.yaml", "- a", "neither a Compose file"},
		{"compose.yaml", "services:\n  a: [", "line 2"},
		{"compose.yaml", "services: {a: {image: x}, b: {image: y}}", "service: a or b"},
		{"compose.yaml", "services: {a: {command: x}}", "neither an image nor a build"},
		{"compose.yaml", "services: {a: {image: '${}'}}", "is no variable"},
		{"compose.yaml", "services: {a: {image: x, ports: 3}}", "ports"},
		{"compose.yaml", "services: {a: {image: x, env_file: bad.env}}", "bad.env is not an env file: line 1"},
		{"compose.yaml", "services: {a: {extends: {file: ., service: b}}}", "not a regular file"},
		{"compose.yaml", "services: {a: {extends: {file: /dev/zero, service: b}}}", "copy what is needed into the repository"},
		{"compose.yaml", "include: [compose.yaml]", "includes itself"},
	} {
		dir := testenv.TempDir(t)
		testenv.WriteFile(t, filepath.Join(dir, c.file), c.content)
		testenv.WriteFile(t, filepath.Join(dir, "bad.env"), "hidden!value\n")
		_, err := tryImport(t, Options{Files: []string{filepath.Join(dir, c.file)}})
		if a, ok := errors.AsType[*advice.Error](err); !ok || !strings.Contains(err.Error()+a.Hint, c.want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%.60q: got %v, want %q and a hint", c.content, err, c.want)
		}
	}
}

func TestTheObviousService(t *testing.T) {
	for services, want := range map[string]string{
		"x: {image: a}, y: {image: postgres}":                      "x",
		"x: {image: a}, y: {build: .}":                             "y",
		"x: {build: .}, y: {build: ., volumes: ['.:/src']}":        "y",
		"x: {build: .}, app: {build: .}":                           "app",
		"x: {image: a}, y: {build: ., profiles: [tools]}":          "x",
		"web: {image: nginx}, y: {image: a, volumes: ['.:/code']}": "y",
	} {
		imported(t, "-- compose.yaml --\nservices: {"+services+"}").says(t, "(service "+want+")")
	}
}

func FuzzQuotedTextStaysText(f *testing.F) {
	for _, s := range []string{`"`, `""x`, `a"#`, `\(1)`, `a\#(1)"`, "a\n}", "\u202e", `x"`, `x\`} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if got, err := literal.Unquote(draft.Quote(s)); utf8.ValidString(s) && (err != nil || got != s) {
			t.Errorf("%s is %q, %v", draft.Quote(s), got, err)
		}
	})
}
