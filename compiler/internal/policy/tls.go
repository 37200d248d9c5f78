package policy

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/internal/spec"
)

// BoundSecrets returns the names of the spec's secrets that the policy binds to hosts. They must be
// sent over verified TLS only, since a spec can give any name an address of its own choosing.
func (p Policy) BoundSecrets(s *spec.Spec) []string {
	var bound []string
	for _, secret := range s.Plan.AllSecrets() {
		source, _ := s.Source(secret)
		isBound := func(l *layer) bool {
			return l.binds(secret.Name) || source.Env != "" && l.binds(source.Env) || slices.ContainsFunc(cloudNames(secret), l.binds)
		}
		if slices.ContainsFunc(p.layers, isBound) {
			bound = append(bound, secret.Name)
		}
	}
	return bound
}

// binds reports whether the layer lists hosts for the name of a secret or a variable.
func (l *layer) binds(name string) bool {
	for pattern := range l.secretHosts {
		if matchName(pattern, name) {
			return true
		}
	}
	return false
}
