package plan

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

// A Phase is commands that run before the agent, with access of their own that ends when they do.
type Phase struct {
	// Features is set only for setup. Once the Plan is pinned, it holds their dependencies too, in order of installation.
	Features []DevFeature      `json:"features,omitempty"`
	Run      []string          `json:"run"` // lines for sh
	Egress   egress.Rules      `json:"egress"`
	Secrets  []Secret          `json:"secrets,omitempty"`
	Env      map[string]string `json:"env,omitempty"` // the variables that presets set for their package managers
	// Git is set only for prepare.
	Git GitGrants `json:"git,omitempty"`
	// Inputs is set only for prepare. It lists the files that the result depends on, in gitignore syntax.
	Inputs []string `json:"inputs,omitempty"`
	// ShellEnv is set only for prepare.
	ShellEnv ShellEnv `json:"shellEnv,omitempty"`
}

// A DevFeature is a Dev Container Feature, with the options that it is installed with.
type DevFeature struct {
	Ref string `json:"ref"` // a registry's name in full, or "./" and a folder of the workspace
	// Digest is set once the Feature is pinned. It covers a registry's manifest, or a folder's metadata and script.
	Digest  Digest            `json:"digest,omitempty"`
	Options map[string]string `json:"options,omitempty"`
	// Env is the Feature's containerEnv, as NAME=VALUE. A value may refer to the image's variables.
	Env     []string   `json:"env,omitempty"`
	Refused []string   `json:"refused,omitempty"` // what it asks for and does not get
	Field   diag.Field `json:"-"`
}

// Dir returns the folder of a Feature that is part of the workspace.
func (f DevFeature) Dir() (dir string, local bool) { return strings.CutPrefix(f.Ref, "./") }

// Idle reports whether the phase has nothing to do.
func (p Phase) Idle() bool { return len(p.Run)+len(p.Features) == 0 }

// AllSecrets lists the secrets of the run, then those of prepare, and then those of each service.
func (p *Plan) AllSecrets() []Secret {
	secrets := slices.Concat(p.Secrets, p.Prepare.Secrets)
	for _, s := range p.Services {
		secrets = append(secrets, s.Secrets...)
	}
	return secrets
}
