package spec

import (
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/compiler/plan"
)

// Mirrors returns those that the presets of a pinned spec have, by the presets' names.
func (s *Spec) Mirrors() map[string]mirror.Mirror { return s.mirrors }

// HasOwnMirror reports whether [Spec.WithMirror] has changed the preset at a field.
func (s *Spec) HasOwnMirror(f diag.Field) bool { return slices.Contains(s.own, f) }

// WithMirror returns a copy of a pinned spec in which a preset has another mirror, wherever the spec names it.
func (s *Spec) WithMirror(name string, m mirror.Mirror) (*Spec, error) {
	old := s.mirrors[name]
	endpoints, err := old.Endpoints(name)
	if err != nil {
		return nil, err
	}
	out := s.Copy()
	out.own = slices.Clone(s.own)
	for _, to := range detachScopes(out.Plan) {
		ofPreset := func(r egress.Rule) bool { return r.Preset == name }
		i := slices.IndexFunc(*to.rules, ofPreset)
		if i < 0 {
			continue
		}
		p := builtIn().Presets[name]
		p.name = name
		p.scope = to
		p.field = (*to.rules)[i].Field
		*to.rules = slices.DeleteFunc(*to.rules, ofPreset)
		for variable := range old.Env(name, endpoints) {
			delete(to.env, variable)
		}
		if err := out.AddMirror(Unmirrored{name, p.field, p}, m); err != nil {
			return nil, err
		}
		out.own = append(out.own, p.field)
	}
	return out, nil
}

// detachScopes gives each scope of p rules and variables that it shares with no other Plan, and returns the scopes.
func detachScopes(p *plan.Plan) (scopes []scope) {
	detach := func(rules *egress.Rules, env *map[string]string) {
		*rules = slices.Clone(*rules)
		*env = maps.Clone(*env)
		scopes = append(scopes, scope{rules: rules, env: *env})
	}
	detach(&p.Egress, &p.PresetEnv)
	detach(&p.Setup.Egress, &p.Setup.Env)
	detach(&p.Prepare.Egress, &p.Prepare.Env)
	p.Services = slices.Clone(p.Services)
	for i := range p.Services {
		detach(&p.Services[i].Egress, &p.Services[i].PresetEnv)
	}
	if p.Containers != nil {
		p.Containers = new(*p.Containers)
		detach(&p.Containers.Egress, &p.Containers.PresetEnv)
	}
	if p.Agent != nil {
		p.Agent = new(*p.Agent)
		detach(&p.Agent.Install.Script.Egress, &p.Agent.Install.Script.Env)
	}
	return scopes
}
