package access

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Service is the summary of one service's sandbox. Its grants are listed among those of the whole.
type Service struct {
	Name    string  `json:"name"`
	Sandbox Summary `json:"sandbox"`
}

func (s Service) field() diag.Field { return diag.Field("services").Key(s.Name) }

func summarizeServices(p *plan.Plan, facts Facts) (services []Service) {
	for _, s := range p.Services {
		own := ServicePlan(p, s)
		sandbox := Summary{
			Mounts: slices.Clone(s.Mounts),
			Home:   knownHome(own),
			Run:    scope(s.Egress, s.Secrets, facts),
			// Like a cache, each of these can lie over a part of a mount.
			Caches:   slices.Concat(s.Data, slices.Sorted(maps.Keys(s.Files))),
			Limits:   s.Limits,
			Targets:  p.Targets,
			Settings: serviceSettings(s),
			source:   own.Source,
		}
		for i, m := range sandbox.Mounts {
			sandbox.Mounts[i].Source = facts.Path(m.Source)
		}
		services = append(services, Service{s.Name, sandbox})
	}
	return services
}

// serviceSettings lists all that decides what runs in a service. The first is its image.
func serviceSettings(s plan.Service) []Setting {
	var l settingList
	l.image("image", s.Image)
	add := func(name string, values ...string) { l.add(Code, "service", name, s.Field.Key(name), values...) }
	if s.Entrypoint != nil {
		words, _ := json.Marshal(s.Entrypoint) // Strings cannot fail.
		add("entrypoint", string(words))
	}
	add("command", text.ShellLine(s.Command))
	add("ready", text.ShellLine(s.Ready))
	add("readyWithin", s.ReadyWithin.String())
	add("dir", s.Dir)
	add("user", s.User)
	add("root", ifSet(s.Root))
	add("once", ifSet(s.Once))
	add("localhost", ifSet(s.Localhost))
	add("aliases", s.Aliases...)
	add("after", s.After...)
	add("data", s.Data...)
	var ports, files []string
	for _, port := range s.Ports {
		ports = append(ports, strconv.Itoa(int(port)))
	}
	add("ports", ports...)
	var mapped []string
	for _, local := range slices.Sorted(maps.Keys(s.LocalhostPorts)) {
		mapped = append(mapped, fmt.Sprintf("%d:%d", local, s.LocalhostPorts[local]))
	}
	add("localhostPorts", mapped...)
	for _, at := range slices.Sorted(maps.Keys(s.Files)) {
		files = append(files, fmt.Sprintf("%q at %q", s.Files[at], at))
	}
	add("files", files...)
	l.env("env", s.Env, s.Field.Key("env").Key)
	l.env("egress.presets.env", s.PresetEnv, func(string) diag.Field { return s.Field.Key("egress").Key("presets") })
	return l
}

func ifSet(flag bool) string {
	if flag {
		return "true"
	}
	return ""
}

func ungrantedServices(services []Service) (ungranted []Service) {
	for _, s := range services {
		ungranted = append(ungranted, Service{s.Name, s.Sandbox.Ungranted()})
	}
	return ungranted
}

func serviceBuildGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	for _, s := range p.Services {
		if s.Image.Build != nil {
			g := grant.OfBuild(*s.Image.Build)
			grants = append(grants, grant.Grant{Kind: g.Kind, Text: g.Text + ", for service " + s.Name, Field: s.Image.Field})
		}
	}
	return grants
}

func serviceScopeGrants(p *plan.Plan, facts Facts) (grants []grant.Grant) {
	for _, s := range p.Services {
		grants = append(grants, grant.OfScope(grant.ServiceScope(s), facts.Path)...)
	}
	return grants
}

func serviceMountGrants(p *plan.Plan, facts Facts) (grants []grant.Grant) {
	for _, s := range p.Services {
		for _, g := range mountGrants(&plan.Plan{Mounts: s.Mounts}, facts) {
			g.Text += grant.InService(s.Name)
			grants = append(grants, g)
		}
	}
	return grants
}

// A ServiceDemand is what a service asks for besides its image and its grants.
type ServiceDemand struct {
	Named
	Limits plan.Limits
	Root   bool
}

func (d *Demands) addServices(p *plan.Plan) {
	for _, s := range p.Services {
		d.addImage(&plan.Plan{Image: s.Image})
		d.Services = append(d.Services, ServiceDemand{Named{s.Name, s.Field}, s.Limits, s.Root})
	}
}

func (d *Demands) addServiceScopes(p *plan.Plan) {
	for _, s := range p.Services {
		d.Egress = append(d.Egress, s.Egress)
		d.Secrets = append(d.Secrets, s.Secrets...)
	}
}

func (d *Demands) addServiceMounts(p *plan.Plan) {
	for _, s := range p.Services {
		d.Mounts = append(d.Mounts, s.Mounts...)
	}
}
