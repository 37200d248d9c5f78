package access

import (
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

// Demands are what a Plan asks for, sorted by the field of a policy that bounds it.
type Demands struct {
	Egress     []egress.Rules // the rules of each phase
	Secrets    []plan.Secret
	Git        plan.GitGrants
	Mounts     []plan.Mount
	Included   []Named // ignored files and the workspace's root, by their paths from the spec
	Images     []Named // images, Features, kernels and the registry of a cluster
	Builds     []Named // those of Images that come from a Dockerfile
	Packages   []Named // npm packages
	Targets    []plan.Target
	Waivers    []Waiver
	Limits     plan.Limits
	Services   []ServiceDemand
	Containers *ContainerDemand // nil if there are none; their patterns are among Images too
	Unknown    []Named          // values that the table lacks, which no policy can bound
}

// A Named is something that a spec names, and where it does.
type Named struct {
	Name  string
	Field diag.Field
}

// A Waiver is a requirement that a run may go without, and where the spec says so.
type Waiver struct {
	Requirement plan.Requirement
	Field       diag.Field
}

// DemandsOf returns all that p asks for.
func DemandsOf(p *plan.Plan) Demands {
	var d Demands
	for _, r := range table {
		if r.demands != nil {
			r.demands(&d, p)
		}
	}
	for _, s := range unaccounted(p) {
		d.Unknown = append(d.Unknown, Named{s.Name, s.Field})
	}
	return d
}

func scopeDemands(scopeOf func(*plan.Plan) grant.Scope) func(*Demands, *plan.Plan) {
	return func(d *Demands, p *plan.Plan) {
		scope := scopeOf(p)
		d.Egress = append(d.Egress, scope.Egress)
		d.Secrets = append(d.Secrets, scope.Secrets...)
	}
}

func (d *Demands) addMounts(p *plan.Plan) { d.Mounts = append(d.Mounts, p.Mounts...) }

func (d *Demands) addWaivers(p *plan.Plan) {
	for _, t := range slices.Sorted(maps.Keys(p.Overrides)) {
		for _, w := range p.Overrides[t].Waive {
			d.Waivers = append(d.Waivers, Waiver{w, grant.WaiverField(t)})
		}
	}
}

func (d *Demands) addImage(p *plan.Plan) {
	image := Named{p.Image.Ref, p.Image.Field}
	d.Images = append(d.Images, image)
	if p.Image.Build != nil {
		d.Builds = append(d.Builds, image)
	}
}

func (d *Demands) addOverriddenImages(p *plan.Plan) {
	for _, t := range slices.Sorted(maps.Keys(p.Overrides)) {
		if image := p.Overrides[t].Image; image != nil {
			d.Images = append(d.Images, Named{image.Ref, image.Field})
		}
	}
}

func (d *Demands) addFeatures(p *plan.Plan) {
	for _, f := range p.Setup.Features {
		if _, local := f.Dir(); !local {
			d.Images = append(d.Images, Named{f.Ref, f.Field})
		}
	}
}

func (d *Demands) addKernel(p *plan.Plan) {
	if k := p.VM.Kernel; k != nil {
		d.Images = append(d.Images, Named{k.Ref, "vm.kernel"})
	}
}

func (d *Demands) addRegistry(p *plan.Plan) {
	if registry := p.Kubernetes.Registry; registry != "" {
		d.Images = append(d.Images, Named{registry, "kubernetes.registry"})
	}
}

func (d *Demands) addPackages(p *plan.Plan) {
	if p.Agent == nil || p.Agent.Install.NPM == "" {
		return
	}
	install := p.Agent.Install
	d.Packages = append(d.Packages, Named{install.NPM, "agent.install.npm"})
	for i, name := range install.With {
		d.Packages = append(d.Packages, Named{name, diag.Field("agent.install.with").Index(i)})
	}
	for _, build := range slices.Sorted(maps.Keys(install.Builds)) {
		d.Packages = append(d.Packages, Named{install.Builds[build], diag.Field("agent.install.builds").Key(string(build))})
	}
}
