package access

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const includeField = diag.Field("workspace.include")

func includeGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	for i, name := range p.Workspace.Include {
		grants = append(grants, grant.Grant{
			Kind:  "include",
			Text:  fmt.Sprintf("read a copy of %q, although git ignores it", name),
			Field: includeField.Index(i),
		})
	}
	return grants
}

func (d *Demands) addIncluded(p *plan.Plan) {
	for i, name := range p.Workspace.Include {
		d.Included = append(d.Included, Named{name, includeField.Index(i)})
	}
}

func (c *comparison) include() {
	covers := func(paths []string, name string) bool {
		return slices.ContainsFunc(paths, func(dir string) bool { return fsutil.Within(name, dir) })
	}
	for i, name := range c.now.Include {
		if !covers(c.before.Include, name) {
			c.add(Widened, "include", includeField.Index(i), Say("%s can now be read, although git ignores it", name))
		}
	}
	for i, name := range c.before.Include {
		if !covers(c.now.Include, name) {
			c.addGone(Narrowed, "include", includeField.Index(i), Say("%s is no longer copied in", name))
		}
	}
}
