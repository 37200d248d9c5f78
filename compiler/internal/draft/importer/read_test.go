package importer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// outsideFiles lie beside the repository. Whatever of them reaches a spec or an error says CANARY.
const outsideFiles = `
-- ../out/vars --
CANARY_NAME=CANARY
-- ../out/.env --
not an env file! "CANARY
-- ../out/compose.yaml --
services: {app: {image: canary, command: CANARY, environment: {CANARY: x}}, CANARY: {image: canary}}
-- ../out/devcontainer.json --
{"image": "canary", "containerEnv": {"CANARY": "x"}}
-- ../out/Dockerfile --
FROM alpine
-- inner/compose.yaml --
services: {db: {image: postgres}}
`

// outsideRepository makes a repository whose "link" leads to those files, with more symlinks by name.
func outsideRepository(t *testing.T, archive string, links map[string]string) string {
	t.Helper()
	dir := repository(t, archive+outsideFiles)
	testenv.Check(t, os.Symlink("../out", dir+"/link"))
	for name, target := range links {
		testenv.Check(t, os.Symlink(filepath.Join(dir, "../out", target), filepath.Join(dir, name)))
	}
	testenv.WriteFile(t, dir+"/.git/vars", "CANARY_NAME=CANARY\n")
	return dir
}

func TestNothingOutsideTheRepositoryIsRead(t *testing.T) {
	const compose, devcontainer = "compose.yaml", ".devcontainer.json"
	const app = "services: {app: {image: debian}}\n"
	service := func(fields string) string { return "services: {app: {image: debian, " + fields + "}}\n" }
	for name, c := range map[string]struct {
		file, content string
		links         map[string]string
	}{
		"env_file":               {compose, service("env_file: ../out/vars"), nil},
		"a raw env_file":         {compose, service("env_file: [{path: ../out/.env, format: raw}]"), nil},
		"env_file in the home":   {compose, service("env_file: ~/vars"), nil},
		"env_file by a symlink":  {compose, service("env_file: link/vars"), nil},
		"env_file in .git":       {compose, service("env_file: .git/vars"), nil},
		"a wider workspace":      {compose, service("volumes: ['..:/w'], env_file: ../out/vars"), nil},
		"the project's .env":     {compose, app, map[string]string{".env": ".env"}},
		"the override":           {compose, app, map[string]string{"compose.override.yaml": compose}},
		"extends":                {compose, service("extends: {file: ../out/compose.yaml, service: app}"), nil},
		"extends by a variable":  {compose, service("extends: {file: '${X:-link}/compose.yaml', service: app}"), nil},
		"extends by a merge":     {compose, "x-a: &a {extends: {file: link/compose.yaml, service: app}}\n" + service("<<: *a"), nil},
		"extends in a base":      {compose, service("extends: {file: a/b.yaml, service: b}") + "-- a/b.yaml --\nservices: {b: {extends: {file: ../link/compose.yaml, service: app}}}", nil},
		"include":                {compose, app + "include: [../out/compose.yaml]", nil},
		"include in an include":  {compose, app + "include: [a/b.yaml]\n-- a/b.yaml --\ninclude: [{path: ../link/compose.yaml}]", nil},
		"an include's env_file":  {compose, app + "include: [{path: inner/compose.yaml, env_file: ../out/.env}]", nil},
		"an include's .env":      {compose, app + "include: [inner/compose.yaml]", map[string]string{"inner/.env": ".env"}},
		"an include's directory": {compose, app + "include: [{path: inner/compose.yaml, project_directory: ../out}]", nil},
		"--env-file":             {devcontainer, `{"image": "debian", "runArgs": ["--env-file", "../out/vars"]}`, nil},
		"dockerComposeFile":      {devcontainer, `{"dockerComposeFile": ["a.yaml", "link/compose.yaml"], "service": "app"}` + "\n-- a.yaml --\n" + app, nil},
	} {
		t.Run(name, func(t *testing.T) {
			dir := outsideRepository(t, "-- "+c.file+" --\n"+c.content, c.links)
			t.Setenv("HOME", filepath.Join(dir, "../out"))
			check := func() {
				s, err := tryImport(t, Options{Files: []string{filepath.Join(dir, c.file)}})
				testenv.Check(t, err)
				s.says(t, "!CANARY", "!canary", "is outside the repository, so it is not read")
			}
			check()
			testenv.Check(t, os.RemoveAll(dir+"/.git")) // A download has no repository to say where it ends.
			check()
		})
	}
}

func TestOtherFilesThatASettingNamesAreNotOpened(t *testing.T) {
	dir := outsideRepository(t, `-- compose.yaml --
services:
  app: {build: {dockerfile: link/Dockerfile}, label_file: ../out/.env, secrets: [s], post_start: [{command: apt-get install x}]}
secrets: {s: {file: link/vars}}
`, nil)
	s, err := tryImport(t, Options{Files: []string{dir + "/compose.yaml"}})
	testenv.Check(t, err)
	s.says(t, "!CANARY", "!alpine", "label_file", "secret s from")
}

func TestANamedFileCannotLeadOutOfTheRepository(t *testing.T) {
	dir := outsideRepository(t, "-- a.yaml --\nservices: {app: {image: debian}}", map[string]string{"compose.yaml": "compose.yaml", ".devcontainer": "."})
	found := Find(dir)
	equal(t, len(found), 2)
	for _, file := range found {
		if _, err := tryImport(t, Options{Files: []string{file}, Service: "app"}); err == nil || !strings.Contains(err.Error(), "leads out") {
			t.Errorf("%s: got %v", file, err)
		}
	}

	// The user's own word is enough, and so is a symlink that stays inside.
	testenv.Check(t, os.Symlink("../a.yaml", dir+"/inner/link.yaml"))
	s, err := tryImport(t, Options{Files: []string{dir + "/inner/link.yaml", dir + "/../out/compose.yaml"}, Service: "app"})
	testenv.Check(t, err)
	equal(t, s.Command, []string{"CANARY"})
}

func TestANamedFileCannotLeadToAnIgnoredOne(t *testing.T) {
	dir := repository(t, `-- .gitignore --
mine*
-- mine.yaml --
services: {app: {image: debian, environment: {A: CANARY}}}
-- mine/devcontainer.json --
{"image": "debian", "containerEnv": {"A": "CANARY"}}
`)
	testenv.Check(t, os.Symlink("mine.yaml", dir+"/compose.yaml"))
	testenv.Check(t, os.Symlink("mine", dir+"/.devcontainer"))
	for _, name := range []string{"compose.yaml", ".devcontainer/devcontainer.json"} {
		_, err := tryImport(t, Options{Files: []string{filepath.Join(dir, name)}})
		if err == nil || !strings.Contains(err.Error(), "leads to a file that git ignores") {
			t.Errorf("%s: got %v", name, err)
		}
	}

	// The user may name the file, or a link of their own to it.
	testenv.Check(t, os.Symlink("mine.yaml", dir+"/mine-link.yaml"))
	for _, name := range []string{"mine.yaml", "mine-link.yaml"} {
		_, err := tryImport(t, Options{Files: []string{filepath.Join(dir, name)}})
		testenv.Check(t, err)
	}
}

func TestAFileThatTheSurveyMissesIsNotRead(t *testing.T) {
	// The keys are "extends" and "include" in base64.
	for _, content := range []string{
		"services: {app: {image: debian, !!binary ZXh0ZW5kcw==: {file: link/compose.yaml, service: app}}}",
		"services: {app: {image: debian}}\n!!binary aW5jbHVkZQ==: [{env_file: link/.env}]",
	} {
		dir := outsideRepository(t, "-- compose.yaml --\n"+content, nil)
		_, err := tryImport(t, Options{Files: []string{dir + "/compose.yaml"}})
		if err == nil || !strings.Contains(err.Error(), "cannot be followed") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestFilesOfTheRepositoryExtendEachOther(t *testing.T) {
	s := imported(t, `-- compose.yaml --
x-shared: &shared {extends: {file: "a$$/b.yaml", service: b}}
services:
  app: {<<: *shared, ports: !override ["81"]}
  other: *shared
  root: {image: debian, ports: ["80"]}
-- a$/b.yaml --
include: [absent.yaml]
services:
  b: {extends: {file: ../compose.yaml, service: root}, env_file: vars}
  unused: {extends: {file: absent.yaml, service: x}}
-- a$/vars --
A=1
`)
	equal(t, s.Env, map[string]string{"A": "1"})
	equal(t, s.Ports, []uint16{81})
}

func TestOnlyAssignedNamesComeFromAnIgnoredFile(t *testing.T) {
	s := imported(t, `-- compose.yaml --
services: {app: {image: debian, env_file: [{path: key, format: raw}, token]}}
-- .gitignore --
key
token
-- key --
-----BEGIN KEY-----
CANARYb3BlbnNzaA
CANARY+line/two=x
CANARYlast==
CANARYend=
CANARYBASE32====
-----END KEY-----
-- token --
ghp_CANARY
CANARY_USER: password
export GOOD=hidden
EMPTY=
`)
	s.says(t, "!CANARY", "!hidden", "GOOD:", "EMPTY:", "5 lines of env file ./key", "2 lines of env file ./token")
}
