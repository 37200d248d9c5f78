package manual

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"

	"github.com/agentspec/agentspec/test/testenv"
)

var update = flag.Bool("update", false, "rewrite the reference, the tutorial's output and the pictures")

const preface = `<!-- Written from the comments in schema/ by:  go test ./test/manual -run Reference -update -->

# Reference

Every field of the three files that agentspec reads: [agent.cue](#agentcue), your own [config.cue](#configcue), and an
administrator's [policy.cue](#policycue). Each is written in [CUE](https://cuelang.org), of which JSON is a part, and a field
that is not listed here is an error. ` + "`a: b: 1` is short for `a: {b: 1}`" + `. [specs/](../specs) has whole examples.

For an editor or for cue vet, ` + "`agentspec schema`" + ` prints the definition of a spec.
`

func TestTheReferenceIsTheSchemas(t *testing.T) {
	r := reference{t: t, definitions: map[string]*ast.Field{}}
	files, err := filepath.Glob(filepath.Join(testenv.Top(), "schema", "*.cue"))
	testenv.Check(t, err)
	for _, name := range files {
		file, err := parser.ParseFile(name, nil, parser.ParseComments)
		testenv.Check(t, err)
		for _, f := range fieldsOf(file.Decls) {
			r.definitions[r.source(f.Label)] = f
		}
	}
	r.WriteString(preface)
	for _, file := range [][2]string{{"agent.cue", "#Spec"}, {"config.cue", "#Config"}, {"policy.cue", "#Policy"}} {
		fmt.Fprintf(&r, "\n## %s\n", file[0])
		for _, f := range fieldsOf(r.definitions[file[1]].Value.(*ast.StructLit).Elts) {
			r.section(file[0], f)
		}
	}
	page := filepath.Join(testenv.Top(), "docs", "spec.md")
	if *update {
		testenv.WriteFile(t, page, r.String())
	}
	if have, _ := os.ReadFile(page); string(have) != r.String() {
		t.Error("docs/spec.md is stale; rewrite it with  go test ./test/manual -run Reference -update")
	}
}

type reference struct {
	strings.Builder
	t           *testing.T
	definitions map[string]*ast.Field
	file        string
}

// shared are the definitions with several uses, and the one field under which each is described.
var shared = map[string][2]string{
	"#Agent": {"agent.cue", "agent"}, "#Egress": {"agent.cue", "egress"}, "#Mounts": {"agent.cue", "mounts"}, "#Secrets": {"agent.cue", "secrets"},
	"#Grants": {"config.cue", "grants"},
}

func (r *reference) shownElsewhere(definition, path string) bool {
	at, ok := shared[definition]
	return ok && at != [2]string{r.file, path}
}

func fieldsOf(decls []ast.Decl) (fields []*ast.Field) {
	for _, d := range decls {
		if f, ok := d.(*ast.Field); ok {
			fields = append(fields, f)
		}
	}
	return fields
}

func (r *reference) source(n ast.Node) string {
	data, err := format.Node(n)
	testenv.Check(r.t, err)
	return strings.Join(strings.Fields(string(data)), " ")
}

// section describes a field at the top of a file, and lists those within it.
func (r *reference) section(file string, f *ast.Field) {
	name := r.source(f.Label)
	r.file = file
	fmt.Fprintf(r, "\n### %s\n\n%s\n", name, strings.TrimSpace(comment(f)+"\n\n"+r.facts(name, f)))
	if rows := r.within(name, f.Value); len(rows) > 0 {
		fmt.Fprintf(r, "\n| Field | Meaning |\n|---|---|\n%s", strings.Join(rows, ""))
	}
}

func (r *reference) within(path string, value ast.Expr) (rows []string) {
	switch v := value.(type) {
	case *ast.BinaryExpr:
		return append(r.within(path, v.X), r.within(path, v.Y)...)
	case *ast.Ident:
		if def := r.definitions[v.Name]; def != nil && isStruct(def.Value) && !r.shownElsewhere(v.Name, path) {
			return r.within(path, def.Value)
		}
	case *ast.StructLit:
		for _, f := range fieldsOf(v.Elts) {
			name := path + ".NAME"
			if _, pattern := f.Label.(*ast.ListLit); !pattern {
				name = path + "." + r.source(f.Label)
				meaning := strings.Join(strings.Fields(comment(f)+" "+r.facts(name, f)), " ")
				rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", name, strings.ReplaceAll(meaning, "|", `\|`)))
			}
			rows = append(rows, r.within(name, f.Value)...)
		}
	}
	return rows
}

func isStruct(value ast.Expr) bool {
	_, ok := value.(*ast.StructLit)
	return ok
}

// facts gives what the definition itself says of a field: its values, its default and its example.
func (r *reference) facts(path string, f *ast.Field) string {
	var facts []string
	if f.Constraint == token.NOT {
		facts = append(facts, "**Required.**")
	}
	if want := r.attribute(f, "want"); want != "" && want != "a struct" {
		facts = append(facts, strings.ToUpper(want[:1])+want[1:]+".")
	}
	if !isStruct(f.Value) {
		facts = append(facts, r.values(path, f.Value)...)
	} else if inner := fieldsOf(f.Value.(*ast.StructLit).Elts); len(inner) == 1 && !isStruct(inner[0].Value) {
		if _, pattern := inner[0].Label.(*ast.ListLit); pattern {
			facts = append(facts, r.values(path, inner[0].Value)...)
		}
	}
	if example := r.attribute(f, "example"); example != "" {
		facts = append(facts, "Example: `"+regexp.MustCompile(`  (or.*?)  `).ReplaceAllString(example, "` $1 `")+"`")
	}
	return strings.Join(facts, " ")
}

func (r *reference) values(path string, value ast.Expr) (facts []string) {
	var choices []string
	var visit func(ast.Node) bool
	visit = func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.UnaryExpr:
			if def := r.definitions[r.source(n.X)]; n.Op == token.MUL && def != nil {
				facts = append(facts, "Default: `"+strings.ReplaceAll(r.source(def.Value), ", ]", " ]")+"`.")
				return false
			} else if n.Op == token.MUL {
				facts = append(facts, "Default: `"+r.source(n.X)+"`.")
			}
		case *ast.BasicLit:
			if n.Kind == token.STRING {
				choices = append(choices, "`"+n.Value+"`")
			}
		case *ast.SelectorExpr:
			return false
		case *ast.Ident:
			if def := r.definitions[n.Name]; def != nil && !isStruct(def.Value) {
				ast.Walk(def.Value, visit, nil)
			} else if r.shownElsewhere(n.Name, path) {
				facts = append(facts, fmt.Sprintf("The fields are those of [`%s`](#%[1]s).", shared[n.Name][1]))
			}
		}
		return true
	}
	if ast.Walk(value, visit, nil); len(choices) > 1 {
		facts = slices.Insert(facts, 0, "Values: "+strings.Join(choices, ", ")+".")
	}
	return facts
}

func (r *reference) attribute(f *ast.Field, name string) string {
	for _, a := range f.Attrs {
		if key, body := a.Split(); key == name {
			value, err := strconv.Unquote(body)
			testenv.Check(r.t, err)
			return value
		}
	}
	return ""
}

var (
	quoted   = regexp.MustCompile("`[^`]*`|\\{\\w+: [^}]*\\}|#[A-Z]\\w+|\"[^\"\n]*\"|\\$\\{[^}]*\\}")
	pageName = regexp.MustCompile(`docs/(\w+\.md)`)
)

// comment returns a field's comment as Markdown. What it quotes becomes code, since it may hold "*" or "~".
func comment(f *ast.Field) string {
	var lines []string
	for _, group := range ast.Comments(f) {
		lines = append(lines, strings.TrimSpace(group.Text()))
	}
	text := quoted.ReplaceAllStringFunc(strings.Join(lines, "\n"), func(s string) string { return "`" + strings.Trim(s, "`\"") + "`" })
	return pageName.ReplaceAllString(text, "[$1]($1)")
}
