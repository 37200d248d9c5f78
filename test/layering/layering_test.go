package layering

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

const module = "github.com/agentspec/agentspec/"

// sources parses all but the tests, for every system, by package.
func sources(t *testing.T) map[string][]*ast.File {
	packages, top := map[string][]*ast.File{}, testenv.Top()
	testenv.Check(t, filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		name := filepath.Dir(path[len(top)+1:])
		packages[name] = append(packages[name], file)
		return err
	}))
	return packages
}

// reached returns all that a package imports through the module's own, each with the way there.
func reached(packages map[string][]*ast.File, from string) map[string]string {
	ways := map[string]string{from: from}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for _, file := range packages[queue[0]] {
			for _, spec := range file.Imports {
				if name := strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module); ways[name] == "" {
					ways[name], queue = ways[queue[0]]+" -> "+name, append(queue, name)
				}
			}
		}
	}
	return ways
}

// among reports whether a package is one of names, where "a/..." is a and all below it.
func among(pkg string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		dir, all := strings.CutSuffix(name, "/...")
		return pkg == dir || all && strings.HasPrefix(pkg, dir+"/")
	})
}

func TestDataFlowsOneWay(t *testing.T) {
	fetching := []string{
		"internal/fetch", "internal/fetch/image", "internal/fetch/npm", "internal/fetch/kernel",
		"github.com/google/go-containerregistry/pkg/v1/...", "github.com/google/go-containerregistry/pkg/authn",
	}
	compiling := []string{"compiler", "compiler/draft", "compiler/internal/...", "schema", "cuelang.org/...", "github.com/compose-spec/..."}
	rules := []struct {
		why         string
		from, never []string
	}{
		{"the schema is data", []string{"schema"}, []string{"compiler/...", "targets/...", "runner/...", "internal/..."}},
		{"checking a spec links nothing that fetches", []string{"compiler/..."}, fetching},
		{"only drafting reads Compose files", []string{"compiler"}, []string{"github.com/compose-spec/..."}},
		{"project is above the passes", []string{"compiler/...", "targets/...", "runner/...", "internal/..."}, []string{"project/...", "cmd/..."}},
		{"the passes do not know the command line", []string{"project/..."}, []string{"cmd/...", "github.com/spf13/pflag"}},
		{"the basics know no pass", []string{"internal/base/..."}, []string{"compiler", "targets/...", "runner/...", "internal/access/...", "internal/artifact", "internal/host/..."}},
		{"a Plan is target-neutral", []string{"compiler/..."}, []string{"targets/...", "runner/...", "internal/artifact"}},
		{"targets are pure functions of a Plan", []string{"targets/..."}, append([]string{"runner/..."}, compiling...)},
		{"the runner reads an Artifact, never a spec", []string{"runner/..."}, compiling},
		{"these are leaves", []string{"compiler/plan", "compiler/diag", "compiler/egress", "internal/artifact", "internal/wire/channel"}, append([]string{"targets/...", "runner/..."}, compiling...)},
		{"the guest is small", []string{"cmd/agentspec-guest"}, append([]string{"targets", "runner/...", "github.com/google/go-containerregistry/..."}, compiling...)},
		{"no test code is shipped", []string{"cmd/..."}, []string{"test/testenv/...", "testing"}},
	}
	packages := sources(t)
	for _, rule := range rules {
		held := 0
		for pkg := range packages {
			if !among(pkg, rule.from) {
				continue
			}
			held++
			for to, way := range reached(packages, pkg) {
				// A secret is read as a run starts, and an env file is no spec.
				readsSecret := strings.HasSuffix(way, "internal/secret -> github.com/compose-spec/compose-go/v2/dotenv") && among(pkg, []string{"runner/..."})
				if among(to, rule.never) && !readsSecret {
					t.Errorf("%s: %s", rule.why, way)
				}
			}
		}
		if held < len(rule.from) {
			t.Errorf("%v names a package that is gone", rule.from)
		}
	}
}

// isFamily reports whether a package defines targets.
func isFamily(pkg string, files []*ast.File) bool {
	return strings.HasPrefix(pkg, "targets/") && slices.ContainsFunc(files, func(f *ast.File) bool {
		return slices.ContainsFunc(f.Decls, func(d ast.Decl) bool {
			fn, ok := d.(*ast.FuncDecl)
			return ok && fn.Recv == nil && slices.Contains([]string{"Target", "Targets", "Runtimes"}, fn.Name.Name)
		})
	})
}

func TestOnlyTheListOfTargetsImportsAFamily(t *testing.T) {
	packages := sources(t)
	families := maps.Clone(packages)
	if maps.DeleteFunc(families, func(pkg string, files []*ast.File) bool { return !isFamily(pkg, files) }); len(families) < 7 {
		t.Fatalf("only these families were found: %v", slices.Sorted(maps.Keys(families)))
	}
	for pkg, files := range packages {
		for _, file := range files {
			for _, spec := range file.Imports {
				if to := strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module); families[to] != nil && pkg != "targets" {
					t.Errorf("%s imports %s", pkg, to)
				}
			}
		}
	}
}

func TestTheRunnerKnowsNoTargetByName(t *testing.T) {
	names := map[string]bool{"runsc": true, "ctr": true, "kubectl": true, "KUBECONFIG": true, "sandbox-exec": true}
	for _, target := range targets.All() {
		names[string(target.Name)] = true
	}
	for pkg, files := range sources(t) {
		if !among(pkg, []string{"runner/..."}) {
			continue
		}
		for _, file := range files {
			for node := range ast.Preorder(file) {
				if literal, ok := node.(*ast.BasicLit); ok {
					if s, _ := strconv.Unquote(literal.Value); names[s] {
						t.Errorf("%s names %s", pkg, s)
					}
				}
			}
		}
	}
}
