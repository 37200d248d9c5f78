package reach

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// Overlap reports whether some host matches both a and b.
func Overlap(a, b egress.Pattern) bool { return a.Covers(b) || b.Covers(a) }

// overlap reports whether some request may match both a and b, and returns a pattern for such requests.
func (c *comparison) overlap(a, b egress.Request) (egress.Request, bool) {
	if a == anything || b == anything {
		return cmp.Or(a, b), true
	}
	if !c.spendWork(a, b) {
		return a, true
	}
	a, operation := a.Split()
	b, otherOperation := b.Split()
	if operation != "" && otherOperation != "" && operation != otherOperation {
		return "", false
	}
	method, left, _ := strings.Cut(string(a), " /")
	other, right, _ := strings.Cut(string(b), " /")
	if method == "*" {
		method = other
	}
	path, ok := meetPaths(strings.Split(left, "/"), strings.Split(right, "/"), map[[2]int]bool{})
	both := egress.Request(method + " " + cmp.Or(path, "/"))
	return both.For(cmp.Or(operation, otherOperation)), ok && (other == "*" || other == method)
}

// meetPaths walks two patterns side by side. tried holds the pairs of tails that led nowhere, which keeps the work quadratic.
func meetPaths(a, b []string, tried map[[2]int]bool) (string, bool) {
	at := [2]int{len(a), len(b)}
	if at == [2]int{} || tried[at] {
		return "", !tried[at]
	}
	tried[at] = true
	type step struct {
		a, b    int
		segment string
	}
	var steps []step
	deepA := len(a) > 0 && a[0] == "**"
	deepB := len(b) > 0 && b[0] == "**"
	if deepA {
		steps = append(steps, step{1, 0, ""})
	}
	if deepB {
		steps = append(steps, step{0, 1, ""})
	}
	switch {
	case len(a) == 0 || len(b) == 0 || deepA && deepB:
	case deepA:
		steps = append(steps, step{0, 1, "/" + b[0]})
	case deepB:
		steps = append(steps, step{1, 0, "/" + a[0]})
	default:
		if segment, ok := meetSegments(a[0], b[0]); ok {
			steps = append(steps, step{1, 1, "/" + segment})
		}
	}
	for _, s := range steps {
		if rest, ok := meetPaths(a[s.a:], b[s.b:], tried); ok {
			return s.segment + rest, true
		}
	}
	return "", false
}

func meetSegments(a, b string) (string, bool) {
	if !strings.Contains(b, "*") {
		a, b = b, a
	}
	if !strings.Contains(a, "*") {
		return a, egress.Request("* /"+b).Matches(http.MethodGet, "/"+a)
	}
	// With a star in each, only their starts and their ends can clash. Escapes can make unlike ones agree.
	left := strings.Split(a, "*")
	right := strings.Split(b, "*")
	longer := func(x, y string, has func(string, string) bool) (string, bool) {
		if len(x) < len(y) {
			x, y = y, x
		}
		return x, has(x, y) || strings.Contains(x+y, "%")
	}
	start, starts := longer(left[0], right[0], strings.HasPrefix)
	end, ends := longer(left[len(left)-1], right[len(right)-1], strings.HasSuffix)
	parts := slices.Concat([]string{start}, left[1:len(left)-1], right[1:len(right)-1], []string{end})
	return strings.Join(parts, "*"), starts && ends
}
