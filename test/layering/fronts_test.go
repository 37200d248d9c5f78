package layering

import (
	"go/ast"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestTheCommandLineIsAClientOfThePublicPackages(t *testing.T) {
	for pkg, files := range sources(t) {
		if !among(pkg, []string{"cmd/agentspec/..."}) {
			continue
		}
		for _, file := range files {
			for _, spec := range file.Imports {
				to, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
				if own && slices.Contains(strings.Split(to, "/"), "internal") && !among(to, []string{"internal/base/...", "cmd/agentspec/..."}) {
					t.Errorf("%s imports %s", pkg, to)
				}
			}
		}
	}
}

func TestInternalHoldsOnlyTheSharedGroups(t *testing.T) {
	entries, err := os.ReadDir(filepath.Join(testenv.Top(), "internal"))
	testenv.Check(t, err)
	groups := []string{"access", "artifact", "base", "fetch", "host", "imagebuild", "secret", "uses", "wire"}
	for _, entry := range entries {
		if !slices.Contains(groups, entry.Name()) {
			t.Errorf("internal/%s belongs in the pass that uses it, or in one of %v", entry.Name(), groups)
		}
	}
}

// stringsIn returns the string literals of some files.
func stringsIn(files []*ast.File) (all []string) {
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok {
				if s, err := strconv.Unquote(literal.Value); err == nil {
					all = append(all, s)
				}
			}
		}
	}
	return all
}

// flagNames returns the names with which the command line declares its flags.
func flagNames(cli []*ast.File) (names []string) {
	declares := regexp.MustCompile(`^(Bool|String|Int|StringArray|StringSlice)(Var)?P?$`)
	for _, file := range cli {
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.CallExpr)
			if !ok || len(call.Args) < 3 {
				continue
			}
			if method, ok := call.Fun.(*ast.SelectorExpr); !ok || !declares.MatchString(method.Sel.Name) {
				continue
			}
			for _, arg := range call.Args[:2] {
				if literal, ok := arg.(*ast.BasicLit); ok {
					names = append(names, strings.Trim(literal.Value, `"`))
					break
				}
			}
		}
	}
	return names
}

// A program that uses the library has no flags. The command line words such hints itself, by their [diag.Option].
func TestNoMessageOfALibraryNamesAFlag(t *testing.T) {
	packages := sources(t)
	names := flagNames(packages["cmd/agentspec/internal/cli"])
	if !slices.Contains(names, "spec-from") {
		t.Fatalf("only these flags were found: %v", names)
	}
	inSentence := regexp.MustCompile(`[a-z,;] +(--(` + strings.Join(names, "|") + `)|-[fd])( |$|[,;:])`)
	otherTool := regexp.MustCompile(`\b(git|docker|podman|kubectl|npm|pip|test|mkdir|rm|ln|tart|container|sudo|systemctl) [^;,]*--?[a-z]`)
	for pkg, files := range packages {
		if among(pkg, []string{"cmd/...", "test/..."}) {
			continue
		}
		for _, s := range stringsIn(files) {
			// The note and the proxy speak to the agent, which can only tell the user what to type.
			forAgent := among(pkg, []string{"runner/internal/note", "runner/internal/proxy"}) && strings.Contains(s, "agentspec allow --run")
			if inSentence.MatchString(s) && !otherTool.MatchString(s) && !forAgent {
				t.Errorf("%s says %q", pkg, s)
			}
		}
	}
}

func TestTheCommandLineWordsEveryOption(t *testing.T) {
	options, err := os.ReadFile(filepath.Join(testenv.Top(), "internal/base/advice/options.go"))
	testenv.Check(t, err)
	hints, err := os.ReadFile(filepath.Join(testenv.Top(), "cmd/agentspec/internal/cli/hints.go"))
	testenv.Check(t, err)
	for _, option := range regexp.MustCompile(`(\w+) +diag\.Option =`).FindAllStringSubmatch(string(options), -1) {
		if !strings.Contains(string(hints), "advice."+option[1]+":") {
			t.Errorf("the command line has no hint for advice.%s", option[1])
		}
	}
}
