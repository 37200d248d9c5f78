package artifact

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
)

// Waived lists what the artifact's promises, limits, mounts and secrets require and its target never provides.
func (a *Artifact) Waived() []plan.Requirement {
	asked := plan.Plan{Limits: a.Run.Limits, Mounts: a.Run.Mounts, Secrets: a.Run.Secrets}
	return slices.DeleteFunc(asked.Requirements(), func(r plan.Requirement) bool { return a.Target.Table[r].Enforced })
}
