package eval

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/text"
)

// maxEntries bounds one list or struct.
const maxEntries = 10_000

// A node is a value of the spec beside the schema for it.
type node struct {
	field         diag.Field
	value, schema cue.Value
	want, example string
}

func (n node) child(f diag.Field, value, schema cue.Value) node {
	c := node{field: f, value: value, schema: schema, want: attribute(schema, "want"), example: attribute(schema, "example")}
	if c.example == "" {
		c.example = n.example
	}
	return c
}

func (n node) name() string {
	if n.field == "" {
		return "the spec"
	}
	return string(n.field)
}

func attribute(v cue.Value, name string) string {
	attr := v.Attribute(name)
	s, _ := attr.String(0)
	return s
}

// walk reports each way in which n departs from its schema, and returns the rest of it as JSON.
func (e *evaluator) walk(n node) (json.RawMessage, bool) {
	if n.field == constraintsField && e.constrained.Exists() { // it has no value until it meets a spec
		e.checkConstraintNames(n, e.constrained)
		return json.RawMessage("true"), true
	}
	n.value, _ = n.value.Default()
	// Some fields take a string or a struct. A struct is checked against that branch of the schema alone.
	if op, branches := cue.Dereference(n.schema).Expr(); op == cue.OrOp && n.value.Kind() == cue.StructKind {
		if i := slices.IndexFunc(branches, func(b cue.Value) bool { return b.IncompleteKind() == cue.StructKind }); i >= 0 {
			n.schema = branches[i]
		}
	}
	switch n.schema.IncompleteKind() {
	case cue.StructKind:
		if fields, err := n.value.Fields(); err == nil && n.value.Kind() != cue.ListKind {
			return e.walkStruct(n, fields)
		}
	case cue.ListKind:
		if items, err := n.value.List(); err == nil {
			return e.walkList(n, items)
		}
	}
	if err := n.value.Err(); err != nil {
		e.cueErrors(n.field, err)
		return nil, false
	}
	if !n.value.IsConcrete() {
		e.report(e.src.AtValue(n.field, n.name()+" has no definite value", "for example:  "+n.example))
		return nil, false
	}
	data, err := n.value.MarshalJSON()
	if err != nil || n.schema.Unify(n.value).Validate(cue.Concrete(true)) != nil {
		e.mismatch(n)
		return nil, false
	}
	return data, true
}

func (e *evaluator) tooMany(n node) (json.RawMessage, bool) {
	e.report(e.src.AtLabel(n.field, fmt.Sprintf("%s has more than %d entries", n.name(), maxEntries), "shorten it"))
	return nil, false
}

func (e *evaluator) walkList(n node, items cue.Iterator) (json.RawMessage, bool) {
	schema := n.schema.LookupPath(cue.MakePath(cue.AnyIndex))
	if _, branches := n.schema.Expr(); !schema.Exists() && len(branches) > 0 { // a list with a default
		schema = branches[len(branches)-1].LookupPath(cue.MakePath(cue.AnyIndex))
	}
	list := []json.RawMessage{}
	whole := true
	for i := 0; items.Next(); i++ {
		if i == maxEntries {
			return e.tooMany(n)
		}
		f := n.field.Index(i)
		e.locate(f, items.Value())
		data, ok := e.walk(n.child(f, items.Value(), schema))
		list = append(list, data)
		whole = whole && ok
	}
	// With an item left out, the later ones would be reported at the wrong places.
	data, err := json.Marshal(list)
	return data, whole && err == nil
}

func (e *evaluator) walkStruct(n node, fields *cue.Iterator) (json.RawMessage, bool) {
	declared := declaredFields(n.schema)
	object := map[string]json.RawMessage{}
	meant := map[string]bool{}
	for count := 0; fields.Next(); count++ {
		if count == maxEntries {
			return e.tooMany(n)
		}
		name := fields.Selector().Unquoted()
		f := n.field.Key(name)
		e.locate(f, fields.Value())
		schema, ok := declared.schema[name]
		if !ok && len(declared.names) == 0 {
			schema = n.schema.LookupPath(cue.MakePath(cue.Str(name).Optional()))
			ok = schema.Exists() && schema.Err() == nil
		}
		if !ok {
			meant[e.unknownField(n, name, declared.names)] = true
			continue
		}
		meant[name] = true
		if data, ok := e.walk(n.child(f, fields.Value(), schema)); ok {
			object[name] = data
		}
	}
	for _, name := range declared.required {
		if !meant[name] {
			d := e.src.AtLabel(n.field, fmt.Sprintf("%s has no %s", n.name(), name),
				"add  "+attribute(declared.schema[name], "example"))
			d.Field = n.field.Key(name)
			e.report(d)
		}
		if object[name] == nil {
			if n.field != "" {
				return nil, false
			}
			object[name] = json.RawMessage(`"host"`) // so that the other fields still get checked
		}
	}
	data, err := json.Marshal(object)
	return data, err == nil
}

type declarations struct {
	names, required []string
	schema          map[string]cue.Value
}

func declaredFields(schema cue.Value) declarations {
	d := declarations{schema: map[string]cue.Value{}}
	fields, err := schema.Fields(cue.Optional(true))
	for err == nil && fields.Next() {
		name := fields.Selector().Unquoted()
		d.names = append(d.names, name)
		d.schema[name] = fields.Value()
		if fields.Selector().ConstraintType() == cue.RequiredConstraint {
			d.required = append(d.required, name)
		}
	}
	return d
}

// synonyms are the words that other tools use for a field or a value.
var synonyms = map[string]string{
	"volumes": "mounts", "binds": "mounts", "environment": "env", "cmd": "command", "entrypoint": "command",
	"from": "image", "base": "image", "resources": "limits", "timeout": "time", "ram": "memory", "cores": "cpus",
	"processes": "pids", "ignore": "exclude", "src": "source", "path": "source", "readonly": "mode",
	"runtime": "targets", "runsc": "gvisor", "memory": "limits.memory", "cpus": "limits.cpus",
	"pids": "limits.pids", "time": "limits.time", "network": "egress", "domains": "hosts", "allow": "hosts",
	"tokens": "limits.tokens", "budget": "limits.tokens",
	"pip": "pypi", "python": "pypi", "cargo": "crates", "rust": "crates",
	"golang": "go", "node": "npm", "apt": "debian", "gradle": "maven", "read-only": "ro", "read-write": "rw",
}

func nearest(word string, candidates []string) (string, bool) {
	if s := synonyms[strings.ToLower(word)]; slices.Contains(candidates, s) {
		return s, true
	}
	return text.Nearest(word, candidates)
}

// unknownField reports a field that the schema lacks, and returns the one that was probably meant.
func (e *evaluator) unknownField(parent node, name string, known []string) string {
	noun := "field"
	if len(known) == 0 {
		noun = "name"
		known = patternNames(parent.schema)
	}
	message := fmt.Sprintf("unknown %s %q", noun, name)
	if parent.field != "" {
		message += " in " + string(parent.field)
	}
	hint := fmt.Sprintf("the %ss here are %s", noun, text.Join(known, "and"))
	guess, ok := nearest(name, known)
	for _, sibling := range known {
		inner := declaredFields(parent.schema.LookupPath(cue.MakePath(cue.Str(sibling).Optional())))
		if noun == "field" && slices.Contains(inner.names, name) {
			hint = fmt.Sprintf("it belongs in %s:  %s: %s", sibling, sibling, attribute(inner.schema[name], "example"))
			guess = ""
			ok = false
		}
	}
	if ok {
		hint = fmt.Sprintf("did you mean %q?", guess)
	}
	e.report(e.src.AtLabel(parent.field.Key(name), message, hint))
	return guess
}

// patternNames lists the names that a struct such as {[#Target]: ...} takes.
func patternNames(schema cue.Value) []string {
	fields, err := schema.Fields(cue.Patterns(true))
	for err == nil && fields.Next() {
		if fields.Selector().ConstraintType() == cue.PatternConstraint {
			return choices(fields.Selector().Pattern())
		}
	}
	return nil
}

// choices lists the strings of a disjunction that holds nothing else.
func choices(schema cue.Value) []string {
	op, parts := cue.Dereference(schema).Eval().Expr()
	if op != cue.OrOp {
		return nil
	}
	var names []string
	for _, p := range parts {
		s, err := p.String()
		if err != nil {
			return nil
		}
		names = append(names, s)
	}
	return names
}

// mismatch reports a concrete value that its schema does not accept.
func (e *evaluator) mismatch(n node) {
	want := n.want
	hint := "for example:  " + n.example
	kind := n.value.Kind()
	accepted := n.schema.IncompleteKind()
	s, _ := n.value.String()
	got := text.Clip(fmt.Sprint(n.value), 60)
	if kind == cue.StructKind || kind == cue.ListKind {
		got = "a " + kind.String()
	}
	_, notNumber := strconv.ParseFloat(s, 64)
	switch names := choices(n.schema); {
	case names != nil:
		if guess, ok := nearest(s, names); ok {
			hint = fmt.Sprintf("did you mean %q?", guess)
		}
		for i := range names {
			names[i] = strconv.Quote(names[i])
		}
		want = text.Join(names, "or")
	case kind == cue.BytesKind:
		want = cmp.Or(want, "a string")
		hint = "a string is written in double quotes"
	case want == "":
		want = "a " + strings.Replace(accepted.String(), "int", "whole number", 1)
		if accepted == cue.StringKind && kind.IsAnyOf(cue.NumberKind|cue.BoolKind) {
			hint = fmt.Sprintf("put it in quotes: %q", got)
		}
	case accepted.IsAnyOf(cue.NumberKind) && notNumber == nil, accepted == cue.BoolKind && (s == "true" || s == "false"):
		hint = "remove the quotes: " + s
	}
	e.report(e.src.AtValue(n.field, fmt.Sprintf("%s must be %s, not %s", n.name(), want, got), hint))
}
