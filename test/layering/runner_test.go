package layering

import (
	"go/ast"
	"path"
	"strings"
	"testing"
)

func TestTheRunnerMakesNoPlan(t *testing.T) {
	forbidden := map[string]string{module + "compiler/plan": "Plan", module + "targets": "Lower"}
	for pkg, files := range sources(t) {
		if !among(pkg, []string{"runner/..."}) {
			continue
		}
		for _, file := range files {
			names := map[string]string{} // what is forbidden, by the name under which its package is imported
			for _, spec := range file.Imports {
				imported := strings.Trim(spec.Path.Value, `"`)
				name := path.Base(imported)
				if spec.Name != nil {
					name = spec.Name.Name
				}
				names[name] = forbidden[imported]
			}
			for node := range ast.Preorder(file) {
				selector, ok := node.(*ast.SelectorExpr)
				if !ok {
					continue
				}
				if from, ok := selector.X.(*ast.Ident); ok && names[from.Name] == selector.Sel.Name {
					t.Errorf("%s uses %s.%s", pkg, from.Name, selector.Sel.Name)
				}
			}
		}
	}
}

func TestTheRunnersPackagesDependOneWay(t *testing.T) {
	const in = "runner/internal/"
	packages := sources(t)
	for pkg, never := range map[string][]string{
		"internal/imagebuild": {"runner/..."},
		in + "state":          {in + "sandbox", in + "control", in + "proxy", "internal/imagebuild"},
		in + "sandbox":        {in + "state", in + "workspace", in + "proxy"},
		in + "deliver":        {in + "state", in + "sandbox"},
		in + "changes":        {in + "deliver", in + "proxy"},
	} {
		if packages[pkg] == nil {
			t.Errorf("%s is gone", pkg)
		}
		for to, way := range reached(packages, pkg) {
			if among(to, never) {
				t.Error(way)
			}
		}
	}
}
