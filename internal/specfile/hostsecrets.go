package specfile

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host/exposure"
)

// Source returns where a secret of the Plan comes from, and whether that is because config.cue binds its name.
func (s *Spec) Source(secret plan.Secret) (source plan.SecretSource, bound bool) {
	if source, ok := s.bindings[secret.Name]; ok {
		return source, true
	}
	return secret.From, false
}

// SecretSources returns where each secret of the Plan is read from, by name:
// what config.cue binds it to, or else what the spec says, with its real path.
func (s *Spec) SecretSources(h exposure.Host) (map[string]plan.SecretSource, diag.List) {
	var diags diag.List
	sources := map[string]plan.SecretSource{}
	for _, secret := range s.Plan.AllSecrets() {
		source, bound := s.Source(secret)
		if !bound && source.File != "" {
			source.File = s.HostPath(source.File, h.Home)
		}
		holds := func(dir string) bool { return source.File != "" && fsutil.Inside(source.File, dir) }
		problem := ""
		switch {
		case !bound && (exposure.InGitDir(source.File) || slices.ContainsFunc(slices.Concat(h.Own, h.Repos, []string{"/proc", "/sys", "/dev/fd"}), holds)):
			problem = "no spec may read there"
		case secret.Broker != nil && slices.ContainsFunc(s.Plan.Mounts, func(m plan.Mount) bool { return holds(s.HostPath(m.Source, h.Home)) }):
			problem = "a mount would show the value to the sandbox"
		}
		if problem != "" {
			diags = append(diags, s.Plan.Source.AtValue(secret.Field.Key("from"), fmt.Sprintf("%s cannot come from %v: %s", secret.Name, source, problem), "keep it in another file"))
		}
		if other, twice := sources[secret.Name]; twice && other.String() != source.String() {
			diags = append(diags, s.Plan.Source.AtLabel(secret.Field, secret.Name+" has two sources", "give the two secrets different names"))
		}
		sources[secret.Name] = source
	}
	return sources, diags
}
