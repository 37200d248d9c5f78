package layering

import (
	"go/ast"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
)

// starters are the names through which Go starts or looks for a program, by import path.
var starters = map[string][]string{
	"os":                    {"StartProcess"},
	"os/exec":               {"Command", "CommandContext", "LookPath"},
	"syscall":               {"Exec", "ForkExec", "StartProcess"},
	"golang.org/x/sys/unix": {"Exec"},

	"golang.org/x/sys/execabs":                           {"Command", "CommandContext", "LookPath"},
	"github.com/docker/docker-credential-helpers/client": {"NewShellProgramFunc", "NewShellProgramFuncWithEnv"},
	"github.com/google/go-containerregistry/pkg/authn":   {"DefaultKeychain"}, // which runs credential helpers
}

// startsProcesses returns the way in which a file starts a process, or "".
func startsProcesses(file *ast.File) string {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		if spec.Name == nil {
			imports[path.Base(imported)] = imported
		} else {
			imports[spec.Name.Name] = imported
		}
	}
	if starters[imports["."]] != nil {
		return imports["."]
	}
	pointedTo := map[ast.Node]bool{}
	for node := range ast.Preorder(file) {
		if star, ok := node.(*ast.StarExpr); ok {
			pointedTo[star.X] = true
		}
		selector, ok := node.(*ast.SelectorExpr)
		if !ok {
			continue
		}
		pkg, ok := selector.X.(*ast.Ident)
		if !ok {
			continue
		}
		name := imports[pkg.Name] + "." + selector.Sel.Name
		// A *exec.Cmd is one that the doorway has made. Any other mention of the type makes one by hand.
		if slices.Contains(starters[imports[pkg.Name]], selector.Sel.Name) || name == "os/exec.Cmd" && !pointedTo[node] {
			return name
		}
	}
	return ""
}

func TestProgramsAreStartedThroughTheDoorway(t *testing.T) {
	// These run only as agentspec-guest: in the sandbox, or on the way into it from a directory of agentspec's own.
	exempt := []string{"cmd/agentspec-guest/internal/guest", "cmd/agentspec-guest/internal/sudo", "internal/wire/probe", "internal/wire/stage", "cmd/agentspec-guest/internal/vminit", "test/testenv/..."}
	packages := sources(t)
	if !slices.ContainsFunc(packages["internal/base/program"], func(file *ast.File) bool { return startsProcesses(file) != "" }) {
		t.Fatal("the check does not see how the doorway itself starts a process")
	}
	for _, pkg := range slices.Sorted(maps.Keys(packages)) {
		if pkg == "internal/base/program" || among(pkg, exempt) {
			continue
		}
		for _, file := range packages[pkg] {
			if way := startsProcesses(file); way != "" {
				t.Errorf("%s uses %s; start programs with package program", pkg, way)
			}
		}
	}
}
