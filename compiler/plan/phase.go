package plan

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
)

// A Phase is commands that run before the agent, with access of their own that ends when they do.
type Phase struct {
	Run     []string          `json:"run"` // lines for sh
	Egress  egress.Policy     `json:"egress"`
	Secrets []Secret          `json:"secrets,omitempty"`
	Env     map[string]string `json:"env,omitempty"`    // what the presets' clients need
	Inputs  []string          `json:"inputs,omitempty"` // of prepare: the files that its result depends on, in gitignore syntax
}

// AllSecrets lists the secrets of the run, and then those of prepare.
func (p *Plan) AllSecrets() []Secret { return slices.Concat(p.Secrets, p.Prepare.Secrets) }
