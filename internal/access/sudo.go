package access

import (
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

const sudoField = diag.Field("sudo")

func sudoGrants(p *plan.Plan, _ Facts) []grant.Grant {
	if !p.Sudo {
		return nil
	}
	return []grant.Grant{{Kind: "sudo", Text: "use sudo, as a root that is only the sandbox's", Field: sudoField}}
}

func (c *comparison) sudo() {
	if c.now.Sudo && !c.before.Sudo {
		c.add(Widened, "sudo", sudoField, plain("sudo now works, as a root that is only the sandbox's"))
	} else if c.before.Sudo && !c.now.Sudo {
		c.addGone(Narrowed, "sudo", sudoField, plain("sudo no longer works"))
	}
}
