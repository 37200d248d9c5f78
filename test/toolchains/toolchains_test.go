// Package toolchains_test runs real package managers, compilers and test runners, in a sandbox and
// outside it. The run's changes must be just what git status shows outside. It also checks what
// such tools expect of a machine: its addresses, its certificates and its terminal.
package toolchains_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A toolchain is an install, a build and a test run with one tool.
type toolchain struct {
	name    string
	project string // This names a file in testdata.
	program string // It is a program of the system, or a path in the directory that scripts/toolchains.sh fills.
	script  string
	quick   bool // It runs without LONG=1 too.
}

const (
	pnpm  = "pnpm install; pnpm run build; pnpm test; cd web; pnpm install"
	wheel = "./vendor/dep-1.0-py3-none-any.whl"
	tests = "python -m unittest"
	pip   = ".venv/bin/pip install " + wheel + " .; .venv/bin/pip wheel -w dist .; .venv/bin/" + tests
)

// offline keeps the tools from asking any server, even for news of a later version.
const offline = `npm_config_offline=true npm_config_update_notifier=false pnpm_config_update_notifier=false \
	YARN_ENABLE_TELEMETRY=0 COREPACK_ENABLE_NETWORK=0 DO_NOT_TRACK=1 \
	PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1 UV_OFFLINE=1 PDM_CHECK_UPDATE=0 VIRTUALENV_NO_PERIODIC_UPDATE=1 \
	GOPROXY=off GOTOOLCHAIN=local CARGO_NET_OFFLINE=true`

var toolchains = []toolchain{
	{"npm", "node", "npm", "npm install; npm run build; npm test", true},
	{"pnpm-10", "node", "pnpm-10/node_modules/.bin/pnpm", pnpm, true},
	{"pnpm-12", "node", "pnpm-12/node_modules/.bin/pnpm", pnpm, false},
	{"yarn-1", "node", "yarn-1/node_modules/.bin/yarn", "yarn --offline install; yarn --offline build; yarn --offline test", false},
	{"yarn-4", "node", "yarn-4/node_modules/.bin/yarn", "yarn install; yarn build; yarn test", false},
	{"bun", "node", "bun/node_modules/.bin/bun", "bun install; bun run build; bun run test", false},
	{"corepack", "node", "corepack/node_modules/.bin/corepack", `corepack install -g "$TOOLS/corepack/pnpm.tgz"
		pnpm() { corepack pnpm "$@"; }; ` + pnpm, false},

	{"pytest-7", "python", "pytest-3", "pytest-3", true},
	{"pytest-9", "python", "python/bin/pytest", "pytest", false},
	{"pip", "python", "python/bin/python", "python -m venv .venv; " + pip, false},
	{"virtualenv", "python", "python/bin/virtualenv", "virtualenv .venv; " + pip, false},
	{"uv", "python", "python/bin/uv", "uv add " + wheel + "; uv build --wheel; uv run " + tests, false},
	{"poetry", "python", "python/bin/poetry", "poetry add " + wheel + "; poetry install; poetry build -f wheel; poetry run " + tests, false},
	{"pdm", "python", "python/bin/pdm", "pdm add " + wheel + "; pdm build --no-sdist; pdm run " + tests, false},
	{"pipenv", "python", "pipenv", "pipenv install " + wheel + "; pipenv run " + tests, false},
	{"hatch", "python", "python/bin/hatch", "hatch run pip install " + wheel + "; PYTHONPATH=$PWD hatch build -t wheel; hatch run " + tests, false},
	{"ruff", "python", "python/bin/ruff", "ruff check; ruff format", false},
	{"mypy", "python", "python/bin/mypy", "mypy app", false},
	{"tox", "python", "python/bin/tox", "tox", false},

	{"go", "go", "go", "go mod tidy; go build; go test -vet=off -coverprofile cover.out; go install", false},
	{"cargo", "rust", "rust/bin/cargo", "cargo build; cargo test; cargo install --path .", false},

	{"javac", "java", "javac", "javac src/main/java/App.java; java -cp src/main/java App", false},
	{"maven", "java", "mvn", "mvn -q -s settings.xml package", false},
	{"gradle", "java", "gradle/bin/gradle", `JAVA_HOME="$TOOLS/gradle/lib/jvm" gradle --offline --no-daemon build`, false},

	{"crash", "go", "sh", "sh -c 'kill -SEGV $$' || true", true},
}

func TestTheChangesAreWhatGitStatusShows(t *testing.T) {
	for _, tc := range toolchains {
		t.Run(tc.name, func(t *testing.T) {
			if !tc.quick && !testenv.Long() {
				t.Skip("make test LONG=1 runs it")
			}
			t.Parallel()
			dirs := tc.locate(t)
			want := tc.runOutside(t, dirs)
			t.Logf("git status shows %q", want)
			ways := [][2]string{{"runc", "copy"}}
			if testenv.Long() {
				ways = append(ways, [2]string{"gvisor", "overlay"})
			}
			for _, way := range ways {
				t.Run(way[0]+"-"+way[1], func(t *testing.T) {
					p := tc.newProject(t, testenv.Named(way[0]), dirs)
					p.Env = append(p.Env, "AGENTSPEC_WORKSPACES="+way[1])
					// An engine's daemon hands down no limit on core files.
					const run = `ulimit -c "$(ulimit -Hc)"; exec agentspec run --trust --target "$0" -- sh -c "$1"`
					p.Start(p.Command("sh", "-ec", run, way[0], tc.commands(dirs))).Wait().OK().Omits("agentspec: denied")
					got := sortedLines(p.Agentspec("diff", "--name-only").OK().Stdout)
					if !slices.Equal(got, want) {
						t.Fatalf("the run changed %.2000q\nand git status shows %.2000q", got, want)
					}
					if tc.quick { // Nothing of theirs is marked.
						p.Agentspec("apply").OK()
					}
				})
			}
		})
	}
}

// places are the directories that a toolchain needs.
type places struct {
	tools string // scripts/toolchains.sh fills it.
	bin   string
	mount string // The sandbox needs it besides the system's directories, unless it is "".
}

func (tc toolchain) locate(t *testing.T) places {
	cache, err := os.UserCacheDir()
	testenv.Check(t, err)
	dirs := places{tools: filepath.Join(cache, "agentspec-dev", "toolchains")}
	if !strings.Contains(tc.program, "/") {
		dirs.bin = filepath.Dir(testenv.Require(t, tc.program))
		if !fsutil.Within(fsutil.RealPath(dirs.bin), "/usr") {
			dirs.mount = filepath.Dir(dirs.bin)
		}
		return dirs
	}
	if testenv.SecondHalf() {
		t.Skip("this user cannot read root's tools")
	}
	if _, err := exec.LookPath("micromamba"); err != nil && !strings.Contains(tc.program, "node_modules") {
		t.Skip("it comes from conda-forge, which takes micromamba")
	}
	program := filepath.Join(dirs.tools, tc.program)
	if _, err := os.Stat(program); err != nil {
		testenv.Missing(t, program)
	}
	dirs.bin = filepath.Dir(program)
	dirs.mount = dirs.tools
	return dirs
}

// commands returns the script, with some work before it.
func (tc toolchain) commands(dirs places) string {
	return fmt.Sprintf("set -e; export %s; TOOLS=%q PATH=%q:/usr/local/bin:/usr/bin:/bin; %s; %s",
		offline, dirs.tools, dirs.bin, "echo work >notes; touch notes.swp notes.mine", tc.script)
}

// populate writes the toolchain's project into the workspace.
func (tc toolchain) populate(t *testing.T, p *testenv.Project) {
	p.Patience = 10 * time.Minute
	archive, err := txtar.ParseFile(filepath.Join("testdata", tc.project+".txtar"))
	testenv.Check(t, err)
	for _, f := range archive.Files {
		p.Write(f.Name, string(f.Data))
	}
	switch tc.project {
	case "node":
		p.Sh("tar -C vendor -czf vendor/dep.tgz dep")
	case "python":
		p.Sh("cd vendor/dep; /usr/bin/python3 -m zipfile -c ../dep-1.0-py3-none-any.whl *")
	}
}

// mountField returns the line of a spec that shows the tools to the sandbox, if they need one.
func (dirs places) mountField() string {
	if dirs.mount == "" {
		return ""
	}
	return fmt.Sprintf("mounts: %q: source: %[1]q", dirs.mount)
}

// newProject returns a clean repository, of a user who has ignore rules of their own.
func (tc toolchain) newProject(t *testing.T, rt testenv.Runtime, dirs places) *testenv.Project {
	p := testenv.NewProject(t, rt, "host")
	tc.populate(t, p)
	p.Spec(dirs.mountField())
	testenv.WriteFile(t, filepath.Join(p.Home, ".config/git/ignore"), "*.swp\n__pycache__/\n")
	p.Write(".git/info/exclude", "*.mine\n")
	p.Sh("git add -A; git commit -qm project")
	return p
}

// runOutside runs the commands as the user would, and returns what git status then shows.
func (tc toolchain) runOutside(t *testing.T, dirs places) []string {
	p := tc.newProject(t, testenv.Runtime{Program: "git"}, dirs)
	// Java takes the home from the user's account, which is not this test's to write to.
	p.Env = append(p.Env, "LANG=C.UTF-8", "JAVA_TOOL_OPTIONS=-Duser.home="+p.Home)
	p.Sh("ulimit -c 0; " + tc.commands(dirs))
	shown := sortedLines(p.Sh("git status --porcelain --untracked-files=all | cut -c4-"))
	if !slices.Contains(shown, "notes") {
		t.Fatalf("git status shows %q, without the work", shown)
	}
	return shown
}

func sortedLines(output string) []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSuffix(output, "\n"), "\n")))
}
