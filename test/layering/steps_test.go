package layering

import (
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// cleanUp matches the calls that are meant to run whether or not a step before them has failed.
var cleanUp = regexp.MustCompile(`\.(Close|CloseWrite|Remove|Sweep|Wait|remove|removeWithParts|rest)$`)

// harmless matches the calls that only make or read an error.
var harmless = regexp.MustCompile(`^(error|errors\.\w+|fmt\.Errorf|advice\.\w+|context\.Cause|.*\.Err|.*\.Explain)$`)

// sideBySide returns the values of errors.Join, cmp.Or, append or a list, all of which Go evaluates.
func sideBySide(node ast.Node) []ast.Expr {
	switch n := node.(type) {
	case *ast.CallExpr:
		if slices.Contains([]string{"errors.Join", "cmp.Or", "append"}, types.ExprString(n.Fun)) {
			return n.Args
		}
	case *ast.CompositeLit:
		return n.Elts
	}
	return nil
}

// stepsAfterFailure returns the calls of a file that are made although an error beside them may say that the step before has failed.
func stepsAfterFailure(file *ast.File, info *types.Info) (steps []*ast.CallExpr) {
	isError := func(e ast.Expr) bool { return info.TypeOf(e) == types.Universe.Lookup("error").Type() }
	for node := range ast.Preorder(file) {
		afterError := false
		for _, value := range sideBySide(node) {
			if call, ok := value.(*ast.CallExpr); ok && afterError && isError(call) {
				if name := types.ExprString(call.Fun); !cleanUp.MatchString(name) && !harmless.MatchString(name) {
					steps = append(steps, call)
				}
			}
			afterError = afterError || isError(value)
		}
	}
	return steps
}

// A listed is what go list says of a package.
type listed struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

func listPackages(t *testing.T) map[string]listed {
	list := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles", "./...")
	list.Dir = testenv.Top()
	out, err := list.Output()
	testenv.Check(t, err)
	packages := map[string]listed{}
	for decoder := json.NewDecoder(strings.NewReader(string(out))); decoder.More(); {
		var p listed
		testenv.Check(t, decoder.Decode(&p))
		packages[p.ImportPath] = p
	}
	return packages
}

// Neither errors.Join nor cmp.Or stops at the first error. A later step would run after a guard has refused.
func TestNoStepRunsAfterOneHasFailed(t *testing.T) {
	packages := listPackages(t)
	fset := token.NewFileSet()
	compiled := importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) })
	check := func(files ...*ast.File) (steps []*ast.CallExpr) {
		info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		_, err := (&types.Config{Importer: compiled}).Check("p", fset, files, info)
		testenv.Check(t, err)
		for _, file := range files {
			steps = append(steps, stepsAfterFailure(file, info)...)
		}
		return steps
	}

	wrong, err := parser.ParseFile(fset, "", `package p; import ("cmp"; "errors"; "os")
		var _, _, _ = errors.Join(os.Chdir("a"), os.Mkdir("b", 0)), cmp.Or(os.Chdir("a"), os.Mkdir("b", 0)), cmp.Or("a", os.Getenv("b"))`, 0)
	testenv.Check(t, err)
	if found := len(check(wrong)); found != 2 {
		t.Fatalf("the check finds %d of 2 wrong calls", found)
	}

	for path, p := range packages {
		if !strings.HasPrefix(path, module) || strings.Contains(path, "/testenv") {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(fset, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			testenv.Check(t, err)
			files = append(files, file)
		}
		for _, step := range check(files...) {
			t.Errorf("%v: %s is called even if the step before it has failed", fset.Position(step.Pos()), types.ExprString(step.Fun))
		}
	}
}
