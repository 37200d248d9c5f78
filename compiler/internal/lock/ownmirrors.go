package lock

import (
	"context"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/debug"
)

// WithOwnMirrors returns a pinned spec with the user's own mirrors in place of the lock's. The lock's stays
// if allowed refuses the user's, or if the spec sends a secret there. memos and home are as for [mirror.Own].
func WithOwnMirrors(ctx context.Context, s *spec.Spec, memos, home string, allowed func(egress.Rules) bool) *spec.Spec {
	locked := s.Mirrors()
	for _, preset := range slices.Sorted(maps.Keys(locked)) {
		if getsSecret(s, preset, locked[preset]) {
			continue
		}
		own, found := mirror.Own(ctx, preset, locked[preset], memos, home)
		if !found {
			continue
		}
		rules, err := spec.MirrorRules(preset, own)
		if err != nil || !allowed(rules) {
			debug.Decide(ctx, "keep the lock's mirror, since the user's is not allowed", "preset", preset, "error", err)
			continue
		}
		changed, err := s.WithMirror(preset, own)
		if err != nil {
			debug.Decide(ctx, "keep the lock's mirror", "preset", preset, "error", err)
			continue
		}
		s = changed
	}
	return s
}

// getsSecret reports whether the spec brokers a secret to a mirror. Then it has packages there that no other mirror has.
func getsSecret(s *spec.Spec, preset string, m mirror.Mirror) bool {
	rules, _ := spec.MirrorRules(preset, m) // The lock has been checked.
	for _, secret := range s.Plan.AllSecrets() {
		for _, host := range secret.Broker {
			if slices.ContainsFunc(rules, func(r egress.Rule) bool { return host.Covers(r.Host) }) {
				return true
			}
		}
	}
	return false
}
