package convert

import (
	"context"
	"slices"

	"github.com/agentspec/agentspec/internal/base/git"
)

// Attributes are all that decides how a file is converted. Two files with equal attributes are converted alike.
type Attributes struct {
	Filter string // its name, or "" for none
	others string
}

// Attributes returns those of each path.
func (c *Converter) Attributes(ctx context.Context, paths []string) (map[string]Attributes, error) {
	t, err := c.newTree(ctx, paths)
	if err != nil {
		return nil, err
	}
	defer t.remove()
	return AttributesIn(ctx, t.Git, paths)
}

// AttributesIn returns the attributes that each path has in the work tree of g.
func AttributesIn(ctx context.Context, g git.Git, paths []string) (map[string]Attributes, error) {
	all := map[string]Attributes{}
	if len(paths) == 0 {
		return all, nil
	}
	fields, err := g.ListFrom(ctx, asInput(paths),
		"check-attr", "-z", "--stdin", "filter", "text", "crlf", "eol", "ident", "working-tree-encoding")
	if err != nil {
		return nil, err
	}
	for answer := range slices.Chunk(fields, 3) {
		path, name, value := answer[0], answer[1], answer[2]
		a := all[path]
		if name != "filter" {
			a.others += value + " "
		} else if value != "unspecified" && value != "unset" && value != "set" {
			a.Filter = value
		}
		all[path] = a
	}
	return all, nil
}
