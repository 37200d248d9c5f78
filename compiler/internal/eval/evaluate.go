package eval

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
	"cuelang.org/go/cue/literal"
	"cuelang.org/go/cue/parser"
	"golang.org/x/mod/semver"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/schema"
)

const maxDiagnostics = 100

// An evaluator holds the state of one evaluation.
type evaluator struct {
	src     *diag.Source
	diags   diag.List
	presets []byte

	// constrained is the schema of a spec, which a policy's plain CUE constrains. It is set only for a policy.
	constrained cue.Value
}

func (e *evaluator) report(d diag.Diagnostic) {
	if len(e.diags) < maxDiagnostics {
		e.diags = append(e.diags, d)
	}
}

// evaluate builds the spec by itself and then walks it beside the schema.
// Unifying the two at once would give CUE's own errors, which run to many lines
// for one mistake and stop at the first.
func evaluate(kind Kind, name, text string) Result {
	if kind == constraints {
		return constrain(name, text)
	}
	e := &evaluator{src: diag.NewSource(name, text)}
	spec := e.spec(kind, text)
	if len(spec) > maxSpec {
		e.report(e.src.At(diag.Pos{}, fmt.Sprintf("the spec evaluates to more than %d MiB", maxSpec>>20),
			"keep large data in files"))
		return Result{Diagnostics: e.diags}
	}
	return Result{JSON: spec, Presets: e.presets, Places: e.src.Places, Diagnostics: e.diags}
}

func (e *evaluator) spec(kind Kind, text string) []byte {
	file, err := parser.ParseFile(e.src.File, text)
	if err != nil {
		e.syntaxError(err)
		return nil
	}
	e.refuseOutsideInput(file)
	if len(e.diags) > 0 {
		return nil
	}
	ctx := cuecontext.New()
	lookup := func(source, name string) cue.Value {
		return ctx.CompileString(source, cue.Filename("schema")).LookupPath(cue.ParsePath(name))
	}
	var definition cue.Value
	switch kind {
	case Config:
		definition = lookup(schema.Config(), string(Config))
	case Policy:
		definition = lookup(schema.Policy(), string(Policy))
		e.constrained = lookup(schema.Spec(), string(Spec))
	default:
		definition = lookup(schema.Spec(), string(Spec))
	}
	value := ctx.BuildFile(file)
	if _, err := value.Fields(); err != nil && value.Err() != nil {
		e.cueErrors("", value.Err())
		return nil
	}
	if kind == Spec && e.needsLaterRelease(value) {
		return nil
	}
	data, ok := e.walk(node{value: value, schema: definition, want: "a struct of fields", example: `image: "host"`})
	if len(e.diags) == 0 {
		// This checks helper fields and definitions, which the walk does not visit.
		if err := value.Validate(); err != nil {
			e.cueErrors("", err)
		}
	}
	if !ok {
		return nil
	}
	filled, err := definition.Unify(ctx.CompileBytes(data)).MarshalJSON()
	if err != nil && len(e.diags) == 0 {
		e.cueErrors("", err)
	}
	isPresets := func(f diag.Field) bool { return strings.HasSuffix(string(f), "egress.presets") }
	if kind == Spec && slices.ContainsFunc(slices.Collect(maps.Keys(e.src.Places)), isPresets) {
		e.presets, err = lookup(schema.Presets(), "#Presets").MarshalJSON()
		if err != nil {
			e.cueErrors("", err)
		}
	}
	e.warnOfHiddenVariables(file)
	return filled
}

var hiddenVariable = lazy.Regexp(`^_[A-Z][A-Z0-9_]*$`)

// warnOfHiddenVariables finds a variable such as _JAVA_OPTIONS, which without quotes is a hidden field and is not set.
func (e *evaluator) warnOfHiddenVariables(file *ast.File) {
	ast.Walk(file, func(n ast.Node) bool {
		field, ok := n.(*ast.Field)
		if !ok {
			return true
		}
		name, _, _ := ast.LabelName(field.Label)
		variables, isStruct := field.Value.(*ast.StructLit)
		if !isStruct || name != "env" && name != "runEnv" {
			return true
		}
		for _, decl := range variables.Elts {
			if variable, ok := decl.(*ast.Field); ok {
				e.warnIfHidden(variable.Label)
			}
		}
		return true
	}, nil)
}

func (e *evaluator) warnIfHidden(label ast.Label) {
	if ident, ok := label.(*ast.Ident); ok && hiddenVariable().MatchString(ident.Name) {
		d := e.src.At(span(ident), ident.Name+" is not set, since CUE hides a name that starts with _", fmt.Sprintf("write it as %q", ident.Name))
		d.Severity = diag.Warning
		e.report(d)
	}
}

// needsLaterRelease reports a spec whose minVersion is above this release. Its other mistakes may be none there.
func (e *evaluator) needsLaterRelease(spec cue.Value) bool {
	const f = diag.Field("minVersion")
	field := spec.LookupPath(cue.ParsePath(string(f)))
	least, err := field.String()
	if err != nil || semver.Compare("v"+least, "v"+schema.Version()) <= 0 {
		return false
	}
	e.locate(f, field)
	e.report(e.src.AtValue(f, fmt.Sprintf("the spec needs agentspec %s or later, and this is %s", least, schema.Version()), "upgrade agentspec"))
	return true
}

// refuseOutsideInput keeps the spec to its own text: an embedded file could be
// one that git ignores, and no reviewer would see it.
func (e *evaluator) refuseOutsideInput(file *ast.File) {
	embedded := false
	ast.Walk(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.Attribute:
			if key, _ := n.Split(); (key == "embed" || key == "extern") && !embedded {
				embedded = true
				e.report(e.src.At(span(n), "a spec cannot embed files", "write the value in the spec, where reviewers see it"))
			}
		case *ast.ImportSpec:
			path, _ := literal.Unquote(n.Path.Value)
			if first, _, _ := strings.Cut(path, "/"); strings.Contains(first, ".") || first == "tool" || first == "" {
				e.report(e.src.At(span(n.Path), fmt.Sprintf("a spec cannot import %q", path),
					`a spec is one file; it can import CUE's standard library, such as "strings" and "list"`))
			}
		}
		return true
	}, nil)
}

func span(n ast.Node) diag.Pos {
	start := n.Pos()
	end := n.End()
	pos := diag.Pos{File: start.Filename(), Line: start.Line(), Column: start.Column(), Length: 1}
	if end.Line() == start.Line() {
		pos.Length = end.Column() - start.Column()
	}
	return pos
}

// locate records where the value of f was written.
func (e *evaluator) locate(f diag.Field, v cue.Value) {
	source := v.Source()
	if source == nil {
		// A field that is declared twice has no single source.
		if _, parts := v.Expr(); len(parts) > 0 {
			source = parts[0].Source()
		}
	}
	var place diag.Place
	switch n := source.(type) {
	case nil:
		pos := diag.Pos{File: v.Pos().Filename(), Line: v.Pos().Line(), Column: v.Pos().Column()}
		place = diag.Place{Label: pos, Value: pos}
	case *ast.Field:
		place = diag.Place{Label: span(n.Label), Value: span(n.Value)}
	default:
		place = diag.Place{Label: span(n), Value: span(n)}
	}
	if place.Label.File == e.src.File && place.Label.Line > 0 {
		e.src.Places[f] = place
	}
}
