package eval

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue/errors"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	"cuelang.org/go/cue/literal"

	"github.com/agentspec/agentspec/compiler/diag"
)

// constraints is the kind of a child that holds specs to a policy. Its input is a line of JSON and then the policy.
const constraints Kind = "constraints"

// constraintsField is the field of a policy that holds plain CUE.
const constraintsField = "spec"

// Constrain unifies each of some specs with the plain CUE of a policy. A diagnostic
// has the field of the spec, if one is at fault, and a place in the policy.
// A spec without an image stands for one with any image, and so breaks every rule on that field.
func Constrain(ctx context.Context, policy *diag.Source, specs []map[string]any) (diag.List, error) {
	data, err := json.Marshal(specs)
	if err != nil {
		return nil, err
	}
	result, err := run(ctx, constraints, policy, string(data)+"\n")
	return result.Diagnostics, err
}

func constrain(name, input string) Result {
	data, text, _ := strings.Cut(input, "\n")
	e := &evaluator{src: diag.NewSource(name, text)}
	ctx := cuecontext.New()
	at := cue.MakePath(cue.Str(constraintsField))
	policy := ctx.CompileString(text, cue.Filename(name))
	specs, err := ctx.CompileString(data).List()
	for err == nil && specs.Next() {
		filled := policy.FillPath(at, specs.Value())
		e.reportDependents(policy, filled)
		unified := filled.LookupPath(at)
		if err := unified.Validate(cue.Concrete(true)); err != nil {
			e.reportConflicts(err, specs.Value())
		} else {
			e.reportAdditions("", unified, specs.Value())
			e.reportOptionalImage(unified, specs.Value())
		}
	}
	if err != nil {
		e.cueErrors("", err)
	}
	return Result{Diagnostics: e.diags}
}

// reportDependents reports the other fields of a policy whose values depend on the spec.
// Those fields were read without a spec, so the dependency would be ignored.
func (e *evaluator) reportDependents(policy, filled cue.Value) {
	for fields, err := filled.Fields(); err == nil && fields.Next(); {
		name := fields.Selector().Unquoted()
		value := fields.Value()
		alone := policy.LookupPath(cue.MakePath(fields.Selector()))
		if name != constraintsField && (!alone.Exists() || fmt.Sprint(alone) != fmt.Sprint(value)) {
			pos := diag.Pos{Line: value.Pos().Line(), Column: value.Pos().Column()}
			d := e.src.At(pos, name+" depends on "+constraintsField+", as only the fields within that may",
				"move the condition inside it")
			d.Source = ""
			e.report(d)
		}
	}
}

// reportConflicts reports each field of spec that err is about, once.
func (e *evaluator) reportConflicts(err error, spec cue.Value) {
	seen := map[diag.Field]bool{}
	// Of a disjunction's errors, the first has no position.
	for _, one := range slices.Backward(errors.Errors(err)) {
		field := diag.Field("")
		value := spec
		for _, label := range one.Path()[min(1, len(one.Path())):] {
			if i, err := strconv.Atoi(label); err == nil {
				field = field.Index(i)
				value = value.LookupPath(cue.MakePath(cue.Index(i)))
				continue
			}
			if name, err := literal.Unquote(label); err == nil {
				label = name
			}
			field = field.Key(label)
			value = value.LookupPath(cue.MakePath(cue.Str(label)))
		}
		if seen[field] {
			continue
		}
		seen[field] = true
		problem := "is not set, and the policy requires it"
		if value.Exists() {
			problem = "breaks a constraint of the policy"
			if shown, err := value.MarshalJSON(); err == nil && !value.Kind().IsAnyOf(cue.StructKind) {
				problem = fmt.Sprintf("is %.100s, which %s", shown, problem)
			}
		}
		d := e.src.At(append(e.positions(one), diag.Pos{})[0], problem, message(one))
		d.Field = field
		e.report(d)
	}
}

// reportAdditions reports the fields that unifying gave to spec. The sandbox would not have them.
func (e *evaluator) reportAdditions(f diag.Field, unified, spec cue.Value) {
	if !spec.Exists() {
		pos := diag.Pos{Line: unified.Pos().Line(), Column: unified.Pos().Column()}
		d := e.src.At(pos, "is not set, and the policy requires it", fmt.Sprintf("it must be %.100s", fmt.Sprint(unified)))
		d.Field = f
		e.report(d)
		return
	}
	if items, err := unified.List(); err == nil {
		for i := 0; items.Next(); i++ {
			e.reportAdditions(f.Index(i), items.Value(), spec.LookupPath(cue.MakePath(cue.Index(i))))
		}
		return
	}
	for fields, err := unified.Fields(); err == nil && fields.Next(); {
		e.reportAdditions(f.Key(fields.Selector().Unquoted()), fields.Value(), spec.LookupPath(cue.MakePath(fields.Selector())))
	}
}

// reportOptionalImage reports a rule on the image of a spec that has none. CUE does not apply one that is marked with "?".
func (e *evaluator) reportOptionalImage(unified, spec cue.Value) {
	const field = "image"
	if spec.LookupPath(cue.MakePath(cue.Str(field))).Exists() {
		return
	}
	rule := unified.LookupPath(cue.MakePath(cue.Str(field).Optional()))
	if !rule.Exists() || fmt.Sprint(rule) == "_" { // An open struct allows anything there.
		return
	}
	pos := diag.Pos{Line: rule.Pos().Line(), Column: rule.Pos().Column()}
	d := e.src.At(pos, "is not known, and the policy constrains it", "")
	d.Field = field
	e.report(d)
}

// checkConstraintNames checks the fields that a policy's plain CUE names, since a misspelt optional one would bound nothing.
func (e *evaluator) checkConstraintNames(n node, definition cue.Value) {
	declared := declaredFields(definition)
	for fields, err := n.value.Fields(cue.Optional(true)); err == nil && len(declared.names) > 0 && fields.Next(); {
		name := fields.Selector().Unquoted()
		e.locate(n.field.Key(name), fields.Value())
		if inner, ok := declared.schema[name]; ok {
			e.checkConstraintNames(node{field: n.field.Key(name), value: fields.Value()}, inner)
		} else {
			e.unknownField(node{field: n.field, schema: definition}, name, declared.names)
		}
	}
}
