// Package draft writes a spec for people to read: formatted, commented, and
// with a list of what its source had and it has not.
package draft

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// Heading opens every spec.
const Heading = "What a coding agent may touch in this repository. All that is not granted here is denied."

// A Draft is a spec in the making.
type Draft struct {
	Field
	Heading string // the comment at the top
	Closing string // lines of comment at the end, as they are
	Notes   []Note
}

// A Field is a struct, a list or a value.
type Field struct {
	Comment string // the comment above the field
	Remark  string // the comment beside the field
	Origin  string // the setting that it stands for, if the spec can do without it

	name     string // empty for a list's item
	value    string // the value, written in CUE
	children []*Field
}

// A Note tells of settings that were not carried over.
type Note struct {
	Settings []string
	Reason   string
	Instead  string // the nearest safe way, if there is one
}

// At returns the field at a path below f, and makes it if need be. One that is given no value is not written.
func (f *Field) At(path ...string) *Field {
	for _, name := range path {
		i := slices.IndexFunc(f.children, func(c *Field) bool { return c.name == name })
		if i < 0 {
			i = len(f.children)
			f.children = append(f.children, &Field{name: name})
		}
		f = f.children[i]
	}
	return f
}

// Set gives f a text.
func (f *Field) Set(s string) *Field { return f.SetCUE(Quote(s)) }

// SetCUE gives f a value that is written in CUE already.
func (f *Field) SetCUE(value string) *Field {
	f.value = value
	f.children = nil
	return f
}

// Append adds texts to the list f, and returns the last.
func (f *Field) Append(items ...string) (last *Field) {
	for _, s := range items {
		last = &Field{value: Quote(s)}
		f.children = append(f.children, last)
	}
	return last
}

// Prepend puts texts at the start of the list f.
func (f *Field) Prepend(items ...string) {
	rest := f.children
	f.children = nil
	f.Append(items...)
	f.children = append(f.children, rest...)
}

// Include adds a value, written in CUE, to the list f unless it is there.
func (f *Field) Include(value string) *Field {
	if i := slices.IndexFunc(f.children, func(c *Field) bool { return c.value == value }); i >= 0 {
		return f.children[i]
	}
	return f.Append("").SetCUE(value)
}

// Remove takes a value, written in CUE, out of the list f, and reports whether it was there.
func (f *Field) Remove(value string) bool {
	before := len(f.children)
	f.children = slices.DeleteFunc(f.children, func(c *Field) bool { return c.value == value })
	return len(f.children) < before
}

// Is reports whether f has been given a text.
func (f *Field) Is(s string) bool { return f.value == Quote(s) }

// Empty reports whether f would not be written.
func (f *Field) Empty() bool { return f.value == "" && len(f.written()) == 0 }

// Clear takes f out of the spec.
func (f *Field) Clear() { *f = Field{name: f.name} }

func (f *Field) written() []*Field {
	return slices.DeleteFunc(slices.Clone(f.children), (*Field).Empty)
}

// Omit records that a setting is not carried over. Those with the same reason share a note.
func (d *Draft) Omit(setting, reason, instead string) {
	i := slices.IndexFunc(d.Notes, func(n Note) bool { return n.Reason == reason && n.Instead == instead })
	if i < 0 {
		i = len(d.Notes)
		d.Notes = append(d.Notes, Note{Reason: reason, Instead: instead})
	}
	if n := &d.Notes[i]; !slices.Contains(n.Settings, setting) {
		n.Settings = append(n.Settings, setting)
	}
}

// Settle has the compiler check the draft, and turns each setting that it
// refuses into a note. So the compiler's rules need no second copy.
func (d *Draft) Settle(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "agentspec-draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, spec.Name)
	for {
		if err := os.WriteFile(path, d.Bytes(), 0o600); err != nil {
			return err
		}
		_, diags, err := spec.Load(ctx, path)
		if err != nil || diags.Err() == nil {
			return err
		}
		refused := slices.DeleteFunc(diags, func(x diag.Diagnostic) bool { return x.Severity != diag.Error })
		var parts []*Field
		for _, x := range refused {
			if part := d.removablePart("", x.Field); part != nil && !slices.Contains(parts, part) {
				parts = append(parts, part)
				d.Omit(part.Origin, x.Message, "")
			}
		}
		if len(parts) == 0 {
			return advice.Errorf(refused[0].Hint, "%s", refused[0].Message)
		}
		for _, part := range parts {
			part.Clear()
		}
	}
}

// removablePart returns the smallest part of f, which is at path at, that holds the wanted field and can be left out.
func (f *Field) removablePart(at, wanted diag.Field) *Field {
	for i, c := range f.written() {
		below := at.Index(i)
		if c.name != "" {
			below = at.Key(c.name)
		}
		if rest, ok := strings.CutPrefix(string(wanted), string(below)); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			if part := c.removablePart(below, wanted); part != nil {
				return part
			}
		}
	}
	if f.Origin != "" {
		return f
	}
	return nil
}
