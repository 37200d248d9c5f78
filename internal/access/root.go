package access

import (
	"fmt"
	"path"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

const rootField = diag.Field("workspace.root")

func rootGrants(p *plan.Plan, _ Facts) []grant.Grant {
	if p.Workspace.Root == "" {
		return nil
	}
	text := fmt.Sprintf("have a copy of all of %q, and not only of the spec's directory", p.Workspace.Root)
	return []grant.Grant{{Kind: "root", Text: text, Field: rootField}}
}

func (d *Demands) addRoot(p *plan.Plan) {
	if p.Workspace.Root != "" {
		d.Included = append(d.Included, Named{p.Workspace.Root, rootField})
	}
}

// workspaceRoot goes by length, since a root is only a row of "..".
func (c *comparison) workspaceRoot() {
	switch {
	case c.now.Root == c.before.Root:
	case len(c.now.Root) >= len(c.before.Root):
		c.add(Widened, "root", rootField, Say("all of %s is now in the workspace", c.now.Root))
	default:
		c.addGone(Narrowed, "root", rootField, Say("the workspace is now only %s", path.Clean(c.now.Root)))
	}
}
