package suggest

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/compiler/internal/spec"
)

// presets gives the rules of each preset, by name. Asking for a mirror starts a program, so that is done only when needed.
type presets struct {
	known    map[string]egress.Rules
	mirrored func() map[string]egress.Rules
}

// newPresets takes a mirror from the lock if the spec uses its preset anywhere, and else from the user's own configuration.
func newPresets(ctx context.Context, s *spec.Spec) presets {
	known := spec.PresetRules()
	for _, block := range s.EgressBlocks() {
		for _, name := range block.Presets {
			if len(known[name]) == 0 {
				known[name] = rulesOfPreset(block, name)
			}
		}
	}
	return presets{known: known, mirrored: sync.OnceValue(func() map[string]egress.Rules {
		found := map[string]egress.Rules{}
		for name, rules := range known {
			if len(rules) > 0 {
				continue
			}
			if m, err := mirror.Find(ctx, name, mirror.OnHost, nil); err == nil {
				found[name], _ = spec.MirrorRules(name, m) // A mirror that cannot be used fits nothing.
			}
		}
		return found
	})}
}

func rulesOfPreset(block spec.EgressBlock, name string) egress.Rules {
	return slices.DeleteFunc(slices.Clone(block.Rules), func(r egress.Rule) bool { return r.Preset != name })
}

// fitting returns the preset that meets all the needs of a host, or "" if none does.
func (p presets) fitting(host egress.Host, needs []need) string {
	if name := firstFitting(p.known, host, needs); name != "" {
		return name
	}
	return firstFitting(p.mirrored(), host, needs)
}

func firstFitting(rules map[string]egress.Rules, host egress.Host, needs []need) string {
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		if allPass(rules[name], host, needs) {
			return name
		}
	}
	return ""
}
