package risk

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/uses"
	"github.com/agentspec/agentspec/test/testenv"
)

// rulesFor writes a work tree, and returns the rules of a spec in it as they would be read from a run's record.
func rulesFor(t *testing.T, spec uses.Spec, tree files) Rules {
	t.Helper()
	spec.Workspace = testenv.TempDir(t)
	spec.Places = map[string]string{"/workspace": spec.Workspace, "/tools": spec.Workspace + "/mounted"}
	spec.Kernels = []string{spec.Workspace + "/vm/kernel.deb"}
	var links []string
	for name, content := range tree {
		link, isLink := strings.CutSuffix(name, "@")
		if !isLink {
			testenv.WriteFile(t, filepath.Join(spec.Workspace, name), content)
			continue
		}
		links = append(links, link)
		testenv.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(spec.Workspace, link)), 0o755))
		testenv.Check(t, os.Symlink(content, filepath.Join(spec.Workspace, link)))
	}
	stored, err := json.Marshal(append(spec.Uses(spec.Workspace, links), uses.Direnv(spec.Workspace, links)...))
	testenv.Check(t, err)
	rules := Rules{Tree: spec.Workspace}
	testenv.Check(t, json.Unmarshal(stored, &rules.Uses))
	return rules
}

func TestWhatABuildUsesIsMarked(t *testing.T) {
	for name, c := range map[string]struct {
		context          string
		tree             files
		marked, unmarked string
	}{
		"no sources": {".", files{"Dockerfile": "FROM x\nRUN sh build.sh"}, "Dockerfile", "build.sh .dockerignore"},
		"named sources": {".", files{
			"Dockerfile":    "FROM x\nCOPY build.sh scripts conf/*.ini /to/\nRUN --mount=type=bind,source=m.sh,target=/m sh /m",
			".dockerignore": "**/*.md",
		}, "build.sh scripts/new/a.sh conf/new.ini m.sh .dockerignore Dockerfile.dockerignore", "main.go conf/a.txt scripts/README.md"},
		"a symlink in the way": {".", files{"Dockerfile": "FROM x\nCOPY a/b/c.sh d/*.sh /to/"}, "a@ d@", "e@"},
		"a source that is a symlink": {".", files{
			"Dockerfile": "FROM x\nCOPY link/a.sh *.cfg /to/", "link@": "real", "real/a.sh": "", "b.cfg@": "real/b",
		}, "link real/a.sh real/b", "real/c"},
		"another context": {"img", files{
			"Dockerfile": "FROM x\nCOPY etc /etc", "img/.dockerignore": "etc/b",
		}, "img/etc/a img/.dockerignore", "etc/a img/etc/b img/other"},
		"the whole context": {".", files{
			"Dockerfile": "FROM x\nRUN sh early.sh\nWORKDIR /app\nCOPY . .\nRUN [\"sh\", \"/app/ci/a.sh\"]\nRUN make && go build ./cmd/app\n" +
				"WORKDIR /app/web\nRUN <<E\nnpm ci\nE\n",
			"ci/a.sh": `. "$(dirname "$0")/lib.sh"`, "ci/lib.sh": "", "cmd/app/main.go": "", "web/index.js": "",
		}, "ci/a.sh ci/lib.sh Makefile web/package.json", "early.sh cmd/app/main.go web/index.js ci/other.sh README.md"},
		"the whole context as a mount": {".", files{
			"Dockerfile": "FROM x\nRUN --mount=target=/src sh /src/a.sh", "a.sh": "",
		}, "a.sh", "main.go"},
	} {
		t.Run(name, func(t *testing.T) {
			image := plan.Image{Kind: plan.BuiltImage, Build: &plan.Recipe{Dockerfile: "Dockerfile", Context: c.context}}
			checkNames(t, rulesFor(t, uses.Spec{Images: []plan.Image{image}}, c.tree), c.marked, c.unmarked)
		})
	}
}

func TestWhatPrepareNamesIsMarked(t *testing.T) {
	tree := files{
		"deps.sh":       "# See README.md\n. ./lib/common.sh\nfor f in $FILES *.go; do rm -rf src/ src/*; done\n\"$ROOT/bin/fetch\"",
		"lib/common.sh": "python3 lib/token.py", "lib/token.py": "import main.go", "bin/fetch": "", "README.md": "", "main.go": "",
		"src/a.go": "", "test/a.go": "", "web/index.js": "", "web/get.js": "", "hooks/a.sh": "sh deep.sh", "cmd/tool/main.go": "",
		"link.sh@": "real/x.sh", "real/x.sh": "", "mounted/m.sh": "", "my script": "sh spaced.sh",
	}
	const never = " README.md main.go src/a.go src/new.go test/a.go web/index.js"
	for line, marked := range map[string]string{
		"sh ./deps.sh":                          "deps.sh lib/common.sh lib/token.py bin/fetch",
		"bash -e /workspace/deps.sh":            "deps.sh lib/common.sh",
		`sh "$PWD/deps.sh"`:                     "deps.sh",
		"sh ${SCRIPT:-deps.sh}":                 "deps.sh",
		"[ -f local.sh ] && . ./local.sh":       "local.sh",
		"for f in hooks/*; do sh $f; done":      "hooks/new deep.sh",
		"cd web && node get.js && npm test":     "web/get.js web/package.json",
		"go run ./cmd/tool ./... && go test ./": "cmd/tool/new.go",
		"python -m lib.token; node tools/get":   "lib/token.py tools/get.js",
		"sh link.sh":                            "link.sh real/x.sh",
		"sh /tools/m.sh":                        "mounted/m.sh",
		"sh 'my script'":                        "spaced.sh",
		"make -C web deps; pip install -e .":    "web/Makefile setup.py",
	} {
		t.Run(line, func(t *testing.T) {
			prepare := plan.Phase{Run: []string{line}, Secrets: []plan.Secret{{Name: "TOKEN"}}}
			checkNames(t, rulesFor(t, uses.Spec{Prepare: prepare}, tree), marked, never)
		})
	}
}

func TestPrepareMarksItsInputsOnlyIfItHasSecrets(t *testing.T) {
	prepare := plan.Phase{Run: []string{"sh deps.sh"}, Inputs: []string{"package.json", "gradle/", "/top.txt", "conf/*.ini", "!x"}}
	const used = "deps.sh package.json web/package.json a/gradle/b top.txt conf/a.ini"
	checkNames(t, rulesFor(t, uses.Spec{Prepare: prepare}, nil), "", used)
	prepare.Secrets = []plan.Secret{{Name: "TOKEN"}}
	checkNames(t, rulesFor(t, uses.Spec{Prepare: prepare}, nil), used, "main.go a/top.txt a/conf/a.ini x link@")
}

func TestAScriptWithTooManyWordsMarksEverything(t *testing.T) {
	var script strings.Builder
	for i := range 300 {
		fmt.Fprintf(&script, "%s%d ", strings.Repeat("/a", 200), i)
	}
	prepare := plan.Phase{Run: []string{"sh long.sh"}, Secrets: []plan.Secret{{Name: "TOKEN"}}}
	checkNames(t, rulesFor(t, uses.Spec{Prepare: prepare}, files{"long.sh": script.String()}), "main.go", "")
}

func TestFeaturesKernelsAndLayoutsAreMarked(t *testing.T) {
	spec := uses.Spec{
		Features: []plan.DevFeature{{Ref: "./tools/[a]"}, {Ref: "registry.test/feature:1"}},
		Images:   []plan.Image{{Kind: plan.LayoutImage, Dir: "image"}},
	}
	checkNames(t, rulesFor(t, spec, nil), "tools/[a]/new/more.sh vm/kernel.deb image/index.json", "tools/a/x vm/notes main.go")
}

func TestWhatEnvrcLoadsIsMarked(t *testing.T) {
	tree := files{".envrc": "use flake\n# use nix\nsource_env_if_exists \"$PWD/env.sh\"\nPATH_add bin\nwatch_file package.json\n"}
	checkNames(t, rulesFor(t, uses.Spec{}, tree), "flake.nix env.sh", "shell.nix bin/tool package.json")
}
