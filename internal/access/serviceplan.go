package access

import (
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// ServicePlan returns the sandbox of a service as a Plan, so that what judges or lowers the agent's sandbox can do
// the same for it. It has the service's own access, and of p only where sandboxes run and what is waived there.
func ServicePlan(p *plan.Plan, s plan.Service) *plan.Plan {
	overrides := map[plan.Target]plan.Override{}
	for t, o := range p.Overrides {
		overrides[t] = plan.Override{Waive: o.Waive}
	}
	return &plan.Plan{
		Image:      s.Image,
		Env:        s.Env,
		Mounts:     s.Mounts,
		Secrets:    s.Secrets,
		Egress:     s.Egress,
		PresetEnv:  s.PresetEnv,
		Limits:     s.Limits,
		VM:         p.VM,
		Kubernetes: p.Kubernetes,
		Targets:    p.Targets,
		Overrides:  overrides,
		Source:     serviceSource(p.Source, s.Field),
	}
}

// serviceSource returns a source in which a field such as limits.memory is the service's own, if it has that.
func serviceSource(spec *diag.Source, service diag.Field) *diag.Source {
	if spec == nil {
		return nil
	}
	src := &diag.Source{File: spec.File, Lines: spec.Lines, Places: maps.Clone(spec.Places)}
	for f, place := range spec.Places {
		if own, ok := strings.CutPrefix(string(f), string(service)+"."); ok {
			src.Places[diag.Field(own)] = place
		}
	}
	return src
}

// AllMounts lists the mounts of the agent, and then those of each service.
func AllMounts(p *plan.Plan) []plan.Mount {
	mounts := slices.Clone(p.Mounts)
	for _, s := range p.Services {
		mounts = append(mounts, s.Mounts...)
	}
	return mounts
}

// ServiceImages returns the image of each service. They are part of p.
func ServiceImages(p *plan.Plan) (images []*plan.Image) {
	for i := range p.Services {
		images = append(images, &p.Services[i].Image)
	}
	return images
}
