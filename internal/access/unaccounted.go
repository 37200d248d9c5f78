package access

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// otherKind is the kind of a setting for a value that the table lacks.
const otherKind = "other"

// within returns the Go paths of some values, which are listed with spaces between them, within parent.
func within(parent, values string) (paths []string) {
	for value := range strings.FieldsSeq(values) {
		paths = append(paths, parent+"."+value)
	}
	return paths
}

// unaccounted returns a setting for each value of p that is set and that no row holds, so that
// a Plan that has grown fails closed.
func unaccounted(p *plan.Plan) (list []Setting) {
	held := map[string]bool{}
	for _, r := range table {
		for _, path := range r.holds {
			held[path] = true
		}
	}
	eachValue("", "", reflect.ValueOf(p), func(path, name string, v reflect.Value) {
		if !held[path] && !v.IsZero() {
			value, _ := json.Marshal(v.Interface()) // a Plan holds plain values
			list = append(list, Setting{
				Kind:   otherKind,
				Name:   name,
				Weight: Opaque,
				Values: []string{string(value)},
				Field:  diag.Field(name),
			})
		}
	})
	slices.SortFunc(list, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// eachValue calls visit for each value below v that has no fields. Its path is as in [row.holds], and its name has
// indices and keys too. Positions in a spec are left out, since they say nothing of what a sandbox can do.
func eachValue(path, name string, v reflect.Value, visit func(path, name string, v reflect.Value)) {
	switch {
	case v.Type() == reflect.TypeFor[diag.Field]() || v.Type() == reflect.TypeFor[*diag.Source]():
	case !hasFields(v.Type()):
		visit(path, name, v)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fieldPath := strings.TrimPrefix(path+"."+field.Name, ".")
				fieldName := strings.TrimPrefix(name+"."+strings.ToLower(field.Name), ".")
				eachValue(fieldPath, fieldName, value, visit)
			}
		}
	case v.Kind() == reflect.Pointer:
		if !v.IsNil() {
			eachValue(path, name, v.Elem(), visit)
		}
	default:
		for key, value := range v.Seq2() {
			eachValue(path, fmt.Sprintf("%s[%v]", name, key), value, visit)
		}
	}
}

// hasFields reports whether t is a struct or holds structs.
// One that is written as text, such as an address, counts as a single value.
func hasFields(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return hasFields(t.Elem())
	case reflect.Struct:
		return t.NumField() > 0 && !t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	}
	return false
}
