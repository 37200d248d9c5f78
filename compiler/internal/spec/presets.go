package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/mirror"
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
	if c.presets == nil && len(names) > 0 {
		c.presets = builtIn().Presets
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		preset := c.presets[name]
		preset.name = name
		preset.scope = s
		preset.field = s.base.Key("egress").Key("presets").Index(slices.Index(names, name))
		maps.Copy(s.env, preset.Env)
		for _, host := range slices.Sorted(maps.Keys(preset.Hosts)) {
			preset.add(egress.Rule{Host: host, Ports: preset.Hosts[host].Ports, Requests: preset.Hosts[host].Requests})
		}
		if preset.Mirror != nil {
			c.mirrored = append(c.mirrored, preset)
		}
	}
}

// presetHosts gives a scope the rules of a field other than egress, under the name of a preset. It returns their hosts.
func (c *checker) presetHosts(to scope, name string, f diag.Field, hosts map[string]hostFields) (added []egress.Pattern) {
	if c.tooManyHosts(f, hosts) {
		return nil
	}
	origin := preset{name: name, scope: to}
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		origin.field = f.Key(key)
		if pattern, problem, hint := HostPattern(key); problem != "" {
			c.report(c.src.AtLabel(origin.field, problem, hint))
		} else if rule, ok := c.rule(origin.field, pattern, hosts[key]); ok {
			origin.add(rule)
			added = append(added, pattern)
		}
	}
	return added
}

// add gives its scope a rule of the preset. If the spec fixes the address of its host, that holds here too.
func (preset preset) add(r egress.Rule) {
	r.Preset = preset.name
	r.Field = preset.field
	for _, own := range *preset.scope.rules {
		shared := func(port uint16) bool { return slices.Contains(own.Ports, port) }
		if own.Preset == "" && own.Host == r.Host && own.Address.IsValid() && slices.ContainsFunc(r.Ports, shared) {
			r.Address = own.Address
			r.Private = false
			r.Ports = slices.DeleteFunc(slices.Clone(r.Ports), func(port uint16) bool { return !shared(port) })
		}
	}
	*preset.scope.rules = append(*preset.scope.rules, r)
}

// Mirrored returns the presets whose rules the Plan lacks until it is pinned, by where the spec names them.
func (s *Spec) Mirrored() map[diag.Field]string { return presetNames(s.mirrored) }

func presetNames(presets []preset) map[diag.Field]string {
	names := map[diag.Field]string{}
	for _, p := range presets {
		names[p.field] = p.name
	}
	return names
}

// An Unmirrored is a preset that has no rules until its mirror is known.
type Unmirrored struct {
	Name   string
	Field  diag.Field
	preset preset
}

// Unmirrored lists the presets of the spec that wait for a mirror.
func (s *Spec) Unmirrored() []Unmirrored { return unmirrored(s.mirrored) }

func unmirrored(presets []preset) (list []Unmirrored) {
	for _, p := range presets {
		list = append(list, Unmirrored{p.name, p.field, p})
	}
	return list
}

// AddMirror completes a preset that follows the user's mirror.
func (s *Spec) AddMirror(u Unmirrored, m mirror.Mirror) error {
	preset := u.preset
	endpoints, err := m.Endpoints(preset.name)
	if err != nil {
		return s.Failure(preset.field, "cannot use the mirror of preset "+preset.name, err)
	}
	for _, e := range endpoints {
		preset.add(preset.ruleFor(e))
	}
	maps.Copy(preset.scope.env, m.Env(preset.name, endpoints))
	sortRules(*preset.scope.rules)
	s.mirrors = merged(s.mirrors, map[string]mirror.Mirror{preset.name: m})
	return nil
}

func (preset preset) ruleFor(e mirror.Endpoint) egress.Rule {
	// A company's own mirror is usually at a private address.
	rule := egress.Rule{Host: egress.Pattern(e.Host), Ports: []uint16{e.Port}, Address: e.Address, Private: !e.Address.IsValid()}
	for _, r := range preset.Mirror {
		rule.Requests = append(rule.Requests, egress.Request(strings.Replace(string(r), " ", " "+e.Path, 1)))
	}
	return rule
}

// PresetRules returns the rules of each preset, by name. One that follows a mirror has none.
func PresetRules() map[string]egress.Rules {
	all := map[string]egress.Rules{}
	for name := range builtIn().Presets {
		var rules egress.Rules
		new(checker).expandPresets(scope{rules: &rules, env: map[string]string{}}, []string{name})
		all[name] = rules
	}
	return all
}

// MirrorRules returns the rules that a preset would have with a mirror.
func MirrorRules(name string, m mirror.Mirror) (rules egress.Rules, err error) {
	endpoints, err := m.Endpoints(name)
	for _, e := range endpoints {
		rules = append(rules, builtIn().Presets[name].ruleFor(e))
	}
	return rules, err
}

// sortRules puts the spec's own rules first, and then each preset's together.
func sortRules(rules egress.Rules) {
	slices.SortStableFunc(rules, func(a, b egress.Rule) int { return cmp.Compare(a.Preset, b.Preset) })
}
