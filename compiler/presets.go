package compiler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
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
	scope scope
	field diag.Field // where the spec names it
}

func (c *checker) expandPresets(s scope, names []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		preset := c.presets[name]
		preset.name, preset.scope, preset.field = name, s, s.base.Key("egress").Key("presets").Index(slices.Index(names, name))
		maps.Copy(s.env, preset.Env)
		for _, host := range slices.Sorted(maps.Keys(preset.Hosts)) {
			preset.add(egress.Rule{Host: host, Ports: preset.Hosts[host].Ports, Requests: preset.Hosts[host].Requests})
		}
		if preset.Mirror != nil {
			c.mirrored = append(c.mirrored, preset)
		}
	}
}

// add gives its scope a rule of the preset. If the spec fixes the address of its host, that holds here too.
func (preset preset) add(r egress.Rule) {
	r.Preset, r.Field = preset.name, preset.field
	for _, own := range *preset.scope.rules {
		if own.Preset == "" && own.Host == r.Host && own.Address.IsValid() && slices.ContainsFunc(r.Ports, func(port uint16) bool { return slices.Contains(own.Ports, port) }) {
			r.Address, r.Private = own.Address, false
			r.Ports = slices.DeleteFunc(slices.Clone(r.Ports), func(port uint16) bool { return !slices.Contains(own.Ports, port) })
		}
	}
	*preset.scope.rules = append(*preset.scope.rules, r)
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
			preset.add(rule)
		}
		maps.Copy(preset.scope.env, m.Env(preset.name, endpoints))
		slices.SortStableFunc(*preset.scope.rules, func(a, b egress.Rule) int { return cmp.Compare(a.Preset, b.Preset) })
	}
	p := s.Plan
	return append(unreachableBrokers(p.Source, p.Secrets, p.Egress), unreachableBrokers(p.Source, p.Prepare.Secrets, p.Prepare.Egress)...).Err()
}
