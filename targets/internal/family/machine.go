package family

import (
	"fmt"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// CheckMemory reports a limit below the smallest machine of a target.
func CheckMemory(p *plan.Plan, t plan.Target, least plan.Bytes) diag.List {
	if m := p.Limits.Memory; m == 0 || m >= least {
		return nil
	}
	message := fmt.Sprintf("on %s the memory holds the kernel too, and must be at least %v", t, least)
	return diag.List{p.Source.AtValue(diag.Field(plan.Memory), message, "raise it")}
}

// CheckSize is [CheckMemory] for a target that also has no way to give less than one core.
func CheckSize(p *plan.Plan, t plan.Target, minMemory plan.Bytes) diag.List {
	diags := CheckMemory(p, t, minMemory)
	if n := p.Limits.CPUs; n > 0 && n < 1 {
		message := fmt.Sprintf("on %s a machine has whole cores", t)
		diags = append(diags, p.Source.AtValue(diag.Field(plan.CPUs), message, "raise it to 1"))
	}
	return diags
}
