package risk

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/test/testenv"
)

// files holds contents by name. A name that ends in * is executable, and one that ends in @ is a symlink.
type files map[string]string

// A fixture is a store with the changes from one set of files to another.
type fixture struct {
	store   store.Store
	result  store.OID
	changes []store.Change
}

func newFixture(t *testing.T, before, after files) fixture {
	t.Helper()
	f := fixture{store: store.Store(testenv.TempDir(t) + "/store")}
	testenv.Check(t, f.store.Create("sha1"))
	commit := func(all files) store.OID {
		oid, err := f.store.Commit(t.Context(), "", func(w store.Writer) error {
			for name, content := range all {
				mode := store.Regular
				if strings.HasSuffix(name, "*") {
					mode = store.Executable
				} else if strings.HasSuffix(name, "@") {
					mode = store.Symlink
				}
				testenv.Check(t, w.Put(strings.TrimRight(name, "*@"), mode, int64(len(content)), strings.NewReader(content)))
			}
			return nil
		})
		testenv.Check(t, err)
		return oid
	}
	baseline := commit(before)
	f.result = commit(after)
	var err error
	f.changes, err = f.store.Changes(t.Context(), baseline, f.result)
	testenv.Check(t, err)
	return f
}

func (f fixture) marks(t *testing.T, rules Rules) map[string]string {
	t.Helper()
	marks, err := rules.Marks(t.Context(), f.store, f.result, f.changes)
	testenv.Check(t, err)
	return marks
}

// checkNames adds the files of two lists, and wants those of the first marked and the others not.
func checkNames(t *testing.T, rules Rules, marked, unmarked string) {
	t.Helper()
	after := files{}
	for name := range strings.FieldsSeq(marked + " " + unmarked) {
		after[name] = "x"
	}
	marks := newFixture(t, nil, after).marks(t, rules)
	for name := range strings.FieldsSeq(marked) {
		if marks[strings.TrimSuffix(name, "@")] == "" {
			t.Errorf("%s is not marked", name)
		}
	}
	for name := range strings.FieldsSeq(unmarked) {
		if reason := marks[strings.TrimSuffix(name, "@")]; reason != "" {
			t.Errorf("%s is marked: %s", name, reason)
		}
	}
}

func TestConfigurationIsMarkedAndOrdinaryFilesAreNot(t *testing.T) {
	checkNames(t, Rules{Tree: "/tree"}, `
		.npmrc web/.NPMRC .yarnrc .yarnrc.yml .yarn/releases/yarn.cjs .yarn/plugins/a.cjs .pnpmfile.cjs bunfig.toml
		pnpm-workspace.yaml .pnp.cjs .pnp.loader.mjs
		.cargo/config.toml crate/.cargo@ rust-toolchain.toml .mvn/jvm.config gradle/wrapper/gradle-wrapper.properties .bazelrc tools/bazel
		.tool-versions .rvmrc .sdkmanrc eslint.config.js .eslintrc.json .prettierrc.js .pylintrc mypy.ini .rubocop.yml .formatter.exs
		rust-analyzer.toml .luarc.json .ycm_extra_conf.py .vim/coc-settings.json .venv/bin/python node_modules/.bin/tsc
		sitecustomize.py lib/site-packages/a.pth .gdbinit .lldbinit .pdbrc .Rprofile .irbrc
		.hg/hgrc .sl/config .jj/repo/config.toml CODEOWNERS .github/CODEOWNERS docs/CODEOWNERS action.yml policy.cue`, `
		main.go main_test.go src/lib.rs build.rs conftest.py setup.py pyproject.toml Makefile CMakeLists.txt package.json Cargo.toml
		go.mod go.sum go.work pom.xml build.gradle gradlew BUILD.bazel Gemfile Dockerfile .dockerignore flake.nix scripts/test.sh
		tsconfig.json vite.config.ts jest.config.js package-lock.json Cargo.lock .nvmrc .python-version .editorconfig .prettierignore
		.yarn/cache/a.zip .cargo/audit.toml weights.pth src/config.ts src/action.ts docs/codeowners.md tools/lint.py README.md`)
}

func TestAVersionFileIsMarkedOnlyForAPath(t *testing.T) {
	after := files{".python-version": "./tools/python\n", "a/.python-version": "3.13\n", ".nvmrc": "lts/iron\n", ".node-version@": "v"}
	marks := newFixture(t, nil, after).marks(t, Rules{Tree: "/tree"})
	if len(marks) != 2 || marks[".python-version"] != namesProgram || marks[".node-version"] != namesProgram {
		t.Errorf("got %q", marks)
	}
}
