package api

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// A description lists what a program can rely on in some packages, one fact to a line.
// A compatible change adds lines, and any other change removes at least one.
type description struct {
	lines []string
	names map[*types.TypeName]string // The public name of a type is the same wherever the type is defined.
}

// describe returns the sorted facts about packages. If a type has several public names, it goes by one that is released.
func describe(packages []*types.Package, released []string) []string {
	objects := map[string]types.Object{}
	var names []string
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				name = strings.TrimPrefix(pkg.Path(), module+"/") + "." + name
				objects[name] = object
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)

	d := description{names: map[*types.TypeName]string{}}
	for _, name := range names {
		if slices.ContainsFunc(released, func(line string) bool { return strings.HasPrefix(line, name+" type ") }) {
			d.nameType(name, objects[name])
		}
	}
	for _, name := range names {
		d.nameType(name, objects[name])
	}
	for _, name := range names {
		d.addObject(name, objects[name])
	}
	slices.Sort(d.lines)
	return d.lines
}

// nameType gives a public name to the type of this module that object declares, unless the type has one.
func (d *description) nameType(name string, object types.Object) {
	_, isType := object.(*types.TypeName)
	named, isNamed := types.Unalias(object.Type()).(*types.Named)
	if isType && isNamed && strings.HasPrefix(named.String(), module+"/") && d.names[named.Obj()] == "" {
		d.names[named.Obj()] = name
	}
}

func (d *description) add(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *description) addObject(name string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		d.add("%s const %s = %s", name, d.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		d.add("%s var %s", name, d.spell(object.Type()))
	case *types.Func:
		d.add("%s %s", name, d.spell(object.Type()))
	case *types.TypeName:
		d.addType(name, types.Unalias(object.Type()))
	}
}

func (d *description) addType(name string, t types.Type) {
	if other := d.spell(t); other != name {
		d.add("%s type = %s", name, other)
		return
	}
	if fields, ok := t.Underlying().(*types.Struct); ok {
		d.add("%s type struct", name)
		d.addFields(name, fields)
	} else {
		// An interface is spelt whole, since one more method would break those who implement it.
		d.add("%s type %s", name, d.spell(t.Underlying()))
	}
	if types.Comparable(t) {
		d.add("%s is comparable", name)
	}
	for receiver, t := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() {
				d.add("%s.%s %s method %s", name, method.Obj().Name(), receiver, d.spell(method.Type()))
			}
		}
	}
}

// addFields adds the fields that a literal can set, and the fields that a selector reaches through a private embedded struct.
func (d *description) addFields(name string, fields *types.Struct) {
	for field := range fields.Fields() {
		switch {
		case field.Exported() && field.Embedded():
			d.add("%s.%s embedded field %s", name, field.Name(), d.spell(field.Type()))
		case field.Exported():
			d.add("%s.%s field %s", name, field.Name(), d.spell(field.Type()))
		case field.Embedded():
			if inner, ok := field.Type().Underlying().(*types.Struct); ok {
				d.addFields(name+".(embedded)", inner)
			}
		}
	}
}

// spell writes a type with the public names of the types in it, and without the names of parameters.
func (d *description) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name := d.names[t.Obj()]
		if name == "" {
			name, _, _ = strings.Cut(t.String(), "[")
		}
		if t.TypeArgs().Len() > 0 {
			name += "[" + d.spellAll(slices.Collect(t.TypeArgs().Types())) + "]"
		}
		return name
	case *types.Basic:
		return types.Typ[t.Kind()].Name() // A byte is a uint8.
	case *types.Pointer:
		return "*" + d.spell(t.Elem())
	case *types.Slice:
		return "[]" + d.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.spell(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", d.spell(t.Key()), d.spell(t.Elem()))
	case *types.Chan:
		keywords := map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}
		return keywords[t.Dir()] + d.spell(t.Elem())
	case *types.Signature:
		return "func" + d.spellSignature(t)
	case *types.Interface:
		var methods []string
		for method := range t.Methods() {
			methods = append(methods, method.Name()+d.spellSignature(method.Signature()))
		}
		return "interface{" + strings.Join(methods, "; ") + "}"
	default:
		return t.String()
	}
}

func (d *description) spellSignature(signature *types.Signature) string {
	parameters := d.spellAll(typesOf(signature.Params()))
	if signature.Variadic() {
		parameters += "..."
	}
	if signature.Results().Len() == 0 {
		return "(" + parameters + ")"
	}
	return "(" + parameters + ") (" + d.spellAll(typesOf(signature.Results())) + ")"
}

func (d *description) spellAll(list []types.Type) string {
	var spelt []string
	for _, t := range list {
		spelt = append(spelt, d.spell(t))
	}
	return strings.Join(spelt, ", ")
}

func typesOf(tuple *types.Tuple) []types.Type {
	var list []types.Type
	for variable := range tuple.Variables() {
		list = append(list, variable.Type())
	}
	return list
}
