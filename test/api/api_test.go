package api

import (
	"flag"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module       = "github.com/agentspec/agentspec"
	releasedFile = "testdata/released.txt"
)

var (
	release   = flag.Bool("release", false, "record the present API as released, if it has all that was released before")
	notPublic = regexp.MustCompile(`/(internal|cmd|test)(/|$)`)
)

func TestReleasedAPIIsKept(t *testing.T) {
	data, err := os.ReadFile(releasedFile)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	packages := publicPackages(t)
	for _, line := range missing(released, packages) {
		t.Errorf("this was released, and has been removed or changed: %s", line)
	}
	if *release && !t.Failed() {
		lines := describe(packages, nil)
		if err := os.WriteFile(releasedFile, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// missing returns the released facts that are not true of packages.
func missing(released []string, packages []*types.Package) []string {
	present := describe(packages, released)
	return slices.DeleteFunc(slices.Clone(released), func(line string) bool { return slices.Contains(present, line) })
}

// publicPackages reads the types of the public packages from what the compiler has left in the build cache.
func publicPackages(t *testing.T) []*types.Package {
	paths := slices.DeleteFunc(goList(t, module+"/..."), notPublic.MatchString)
	exportFiles := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, " ")
		exportFiles[path] = file
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(exportFiles[path]) }
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", open)
	var packages []*types.Package
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

func goList(t *testing.T, args ...string) []string {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// sources imports packages of this module from their text, which it holds by their paths within the module.
type sources map[string]string

func (s sources) Import(path string) (*types.Package, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, "package p\n"+s[strings.TrimPrefix(path, module+"/")], 0)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: s}
	return config.Check(path, files, []*ast.File{file}, nil)
}

func TestOnlyIncompatibleChangesAreReported(t *testing.T) {
	const (
		definition = "type Run struct { Name string }; func (Run) Stop(code int) error { return nil }\n"
		others     = "const Limit = 1; var Default *Run; func Find(names ...string) []Run { return nil }; type Sink interface{ Put(Run) }"
		original   = definition + others
		alias      = `import moved "` + module + `/internal/moved"; type Run = moved.Record; ` + others
	)
	edit := func(from, to string) sources { return sources{"public": strings.ReplaceAll(original, from, to)} }
	move := func(from, to string) sources {
		return sources{"public": alias, "internal/moved": strings.NewReplacer("Run", "Record", from, to).Replace(definition)}
	}
	load := func(s sources) []*types.Package {
		pkg, err := s.Import(module + "/public")
		if err != nil {
			t.Fatal(err)
		}
		return []*types.Package{pkg}
	}
	released := describe(load(sources{"public": original}), nil)

	for _, test := range []struct {
		name    string
		changed sources
		want    string // This starts the first fact that is lost. It is empty for a compatible change.
	}{
		{"a new field", edit("Name string", "Name string; Age int"), ""},
		{"a second name for a type", edit("const", "type Another = Run; const"), ""},
		{"a moved type, and a renamed parameter", move("code", "status"), ""},
		{"a removed function", edit("Find", "find"), "public.Find func"},
		{"a changed parameter", edit("...string", "[]string"), "public.Find func"},
		{"a changed constant", edit("= 1", "= 2"), "public.Limit const"},
		{"a changed variable", edit("*Run", "Run"), "public.Default var"},
		{"a removed field", edit("Name", "name"), "public.Run.Name field"},
		{"a type that cannot be compared", edit("Name string", "Name string; tags []string"), "public.Run is comparable"},
		{"a method that needs a pointer", edit("func (Run)", "func (*Run)"), "public.Run.Stop value method"},
		{"a wider interface", edit("Put(Run)", "Put(Run); Close()"), "public.Sink type"},
		{"a changed field of a moved type", move("string", "int"), "public.Run.Name field"},
		{"a removed method of a moved type", move("Stop", "stop"), "public.Run.Stop pointer method"},
	} {
		lost := strings.Join(missing(released, load(test.changed)), "\n")
		if !strings.HasPrefix(lost, test.want) || test.want == "" && lost != "" {
			t.Errorf("%s: lost %q, want %q", test.name, lost, test.want)
		}
	}
}
