package compiler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/mirror"
)

// A preset is an entry of schema/presets.cue.
type preset struct {
	Hosts map[egress.Pattern]struct {
		Ports    []uint16
		Requests []egress.Request
	}
	Mirror []egress.Request
	Env    map[string]string

	name  string
	field diag.Field // where the spec names it
}

func (c *checker) expandPresets(p *plan.Plan, names []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		preset := c.presets[name]
		preset.name, preset.field = name, diag.Field("egress.presets").Index(slices.Index(names, name))
		maps.Copy(p.PresetEnv, preset.Env)
		for _, host := range slices.Sorted(maps.Keys(preset.Hosts)) {
			preset.add(p, egress.Rule{Host: host, Ports: preset.Hosts[host].Ports, Requests: preset.Hosts[host].Requests})
		}
		if preset.Mirror != nil {
			c.mirrored = append(c.mirrored, preset)
		}
	}
}

// add gives p a rule of the preset. If the spec fixes the address of its host, that holds here too.
func (preset preset) add(p *plan.Plan, r egress.Rule) {
	r.Preset, r.Field = preset.name, preset.field
	for _, own := range p.Egress {
		if own.Preset == "" && own.Host == r.Host && own.Address.IsValid() && slices.ContainsFunc(r.Ports, func(port uint16) bool { return slices.Contains(own.Ports, port) }) {
			r.Address, r.Private = own.Address, false
			r.Ports = slices.DeleteFunc(slices.Clone(r.Ports), func(port uint16) bool { return !slices.Contains(own.Ports, port) })
		}
	}
	p.Egress = append(p.Egress, r)
}

// addMirrors completes the presets that follow the user's mirrors.
func (s *Spec) addMirrors(mirrors map[string]mirror.Mirror) error {
	for _, preset := range s.mirrored {
		m := mirrors[preset.name]
		endpoints, err := m.Endpoints(preset.name)
		if err != nil {
			return s.failure(preset.field, "cannot use the mirror of preset "+preset.name, err)
		}
		for _, e := range endpoints {
			// A company's own mirror is usually at a private address.
			rule := egress.Rule{Host: egress.Pattern(e.Host), Ports: []uint16{e.Port}, Address: e.Address, Private: !e.Address.IsValid()}
			for _, r := range preset.Mirror {
				rule.Requests = append(rule.Requests, egress.Request(strings.Replace(string(r), " ", " "+e.Path, 1)))
			}
			preset.add(s.Plan, rule)
		}
		maps.Copy(s.Plan.PresetEnv, m.Env(preset.name, endpoints))
	}
	slices.SortStableFunc(s.Plan.Egress, func(a, b egress.Rule) int { return cmp.Compare(a.Preset, b.Preset) })
	return unreachableBrokers(s.Plan).Err()
}
