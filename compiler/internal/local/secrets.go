package local

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host/exposure"
)

// SecretSources returns where each secret of the Plan is read from, by name:
// what config.cue binds it to, or else what the spec says, with its real path.
func SecretSources(s *spec.Spec, h exposure.Host) (map[string]plan.SecretSource, diag.List) {
	var diags diag.List
	sources := map[string]plan.SecretSource{}
	for _, secret := range s.Plan.AllSecrets() {
		source, bound := s.Source(secret)
		if !bound && source.File != "" {
			source.File = s.HostPath(source.File, h.Home)
		}
		holds := func(dir string) bool { return source.File != "" && fsutil.Inside(source.File, dir) }
		mountHolds := func(m plan.Mount) bool { return holds(s.HostPath(m.Source, h.Home)) }
		forbidden := slices.Concat(h.Own, h.Repos, []string{"/proc", "/sys", "/dev/fd"})
		problem := ""
		switch {
		case !bound && (exposure.InGitDir(source.File) || slices.ContainsFunc(forbidden, holds)):
			problem = "no spec may read there"
		case secret.Broker != nil && slices.ContainsFunc(access.AllMounts(s.Plan), mountHolds):
			problem = "a mount would show the value to the sandbox"
		}
		if problem != "" {
			message := fmt.Sprintf("%s cannot come from %v: %s", secret.Name, source, problem)
			diags = append(diags, s.Plan.Source.AtValue(secret.Field.Key("from"), message, "keep it in another file"))
		}
		if other, twice := sources[secret.Name]; twice && other.String() != source.String() {
			diags = append(diags,
				s.Plan.Source.AtLabel(secret.Field, secret.Name+" has two sources", "give the two secrets different names"))
		}
		sources[secret.Name] = source
	}
	return sources, diags
}
