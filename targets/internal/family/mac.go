package family

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
)

// TrustFilesOnMacOS has pip and Go read the run's certificates. By themselves they ask the system, which does not know them.
func TrustFilesOnMacOS(run *artifact.Run) {
	run.ProxyEnv["PIP_USE_DEPRECATED"] = "legacy-certs"
	run.ProxyEnv["GODEBUG"] = "x509sslcertoverrideplatform=1" // Go knows it from 1.27 on.
}

// WarnOfOldGo warns a spec that has preset go of what it takes on macOS.
func WarnOfOldGo(p *plan.Plan, t plan.Target) diag.List {
	return WarnOfPreset(p, "go", fmt.Sprintf("on %s, preset go needs Go 1.27 or later: an older one cannot verify the proxy's certificate", t),
		"upgrade Go if it is older, or vendor the modules")
}

// WarnOfPreset returns a warning at the first place that names a preset, if any does.
func WarnOfPreset(p *plan.Plan, preset, message, hint string) diag.List {
	rules := slices.Concat(p.Egress, p.Prepare.Egress)
	i := slices.IndexFunc(rules, func(r egress.Rule) bool { return r.Preset == preset })
	if i < 0 {
		return nil
	}
	return diag.List{p.Source.AtValue(rules[i].Field, message, hint).AsWarning()}
}
