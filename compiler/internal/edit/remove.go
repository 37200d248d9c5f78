package edit

import (
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"

	"github.com/agentspec/agentspec/compiler/diag"
)

// Without returns the lines of a file that compiles, less a field or an element of a list. Comments stay, also those within it.
// It returns nil unless the file spells that out.
func Without(src *diag.Source, f diag.Field) []string {
	place, found := src.Places[f]
	text := strings.Join(src.Lines, "\n")
	file, err := parser.ParseFile(src.File, text, parser.ParseComments)
	if !found || err != nil {
		return nil
	}
	node := declarationAt(file, place, strings.HasSuffix(string(f), "]"))
	if node == nil {
		return nil
	}
	start := node.Pos().Offset()
	end := node.End().Offset()
	before := text[:start]
	after := text[end:]
	if rest, hasComma := strings.CutPrefix(strings.TrimLeft(after, " \t"), ","); hasComma {
		after = rest
	} else if sameLine := strings.TrimRight(before, " \t"); strings.HasSuffix(sameLine, ",") {
		before = strings.TrimSuffix(sameLine, ",")
	}
	after = strings.TrimLeft(after, " \t")

	lineStart := strings.LastIndex(before, "\n") + 1
	indent := before[lineStart:]
	startsLine := strings.TrimSpace(indent) == ""
	if !startsLine && strings.HasPrefix(after, "//") {
		after = " " + after
	}
	comments := commentsWithin(file, start, end)
	for _, comment := range slices.Backward(comments) {
		if startsLine {
			after = indent + after
		}
		after = comment + "\n" + after
	}
	lines := strings.Split(before+after, "\n")
	if last := node.Pos().Line() - 1 + len(comments); last < len(lines)-1 && strings.TrimSpace(lines[last]) == "" {
		return slices.Delete(lines, last, last+1)
	}
	return lines
}

// declarationAt returns the field or the element at a place, with all that exists only to lead to it, as in  a: b: [c].
func declarationAt(file *ast.File, place diag.Place, isElement bool) ast.Node {
	at := place.Label
	if isElement {
		at = place.Value
	}
	var path, found []ast.Node
	ast.Walk(file, func(n ast.Node) bool {
		path = append(path, n)
		_, isField := n.(*ast.Field)
		_, isText := n.(*ast.BasicLit)
		if (isField && !isElement || isText && isElement) && n.Pos().Line() == at.Line && n.Pos().Column() == at.Column {
			found = slices.Clone(path)
		}
		return true
	}, func(ast.Node) { path = path[:len(path)-1] })
	if found == nil {
		return nil
	}
	for len(found) > 2 && holdsOnlyOne(found[len(found)-2]) {
		if _, isField := found[len(found)-3].(*ast.Field); !isField {
			break
		}
		found = found[:len(found)-2]
	}
	return found[len(found)-1]
}

func holdsOnlyOne(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.StructLit:
		return len(n.Elts) == 1 && !n.Lbrace.IsValid()
	case *ast.ListLit:
		return len(n.Elts) == 1
	}
	return false
}

func commentsWithin(file *ast.File, start, end int) (texts []string) {
	var comments []*ast.Comment
	ast.Walk(file, func(n ast.Node) bool {
		if c, ok := n.(*ast.Comment); ok && start <= c.Pos().Offset() && c.Pos().Offset() < end {
			comments = append(comments, c)
		}
		return true
	}, nil)
	slices.SortFunc(comments, func(a, b *ast.Comment) int { return a.Pos().Offset() - b.Pos().Offset() })
	for _, c := range comments {
		texts = append(texts, c.Text)
	}
	return texts
}
