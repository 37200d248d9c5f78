// Package schema holds the CUE definitions of agent.cue, config.cue, a policy and
// the presets. Their comments are the reference for each field, and they are the
// only place that states a default.
//
// Each function returns one CUE file, with no package clause and no imports, that
// holds all that its definition refers to. Later releases may add optional fields.
package schema

import (
	_ "embed" // for the files below
	"strings"
)

var (
	//go:embed spec.cue
	spec string
	//go:embed agent.cue
	agent string
	//go:embed service.cue
	service string
	//go:embed config.cue
	config string
	//go:embed policy.cue
	policy string
	//go:embed agents.cue
	agents string
	//go:embed via.cue
	via string
	//go:embed own.cue
	own string
	//go:embed presets.cue
	presets string
)

// Version is the release that these definitions belong to, with which a spec's minVersion is compared.
// It is stated here because a build from a clone has no tag to take it from.
func Version() string { return "0.2.0" }

// Spec returns the source of #Spec, which agent.cue must fit.
func Spec() string { return join(spec, agent, service) }

// Config returns the source of #Config, which a user's config.cue must fit.
func Config() string { return join(spec, agent, service, config) }

// Policy returns the source of #Policy, which an administrator's policy must fit.
func Policy() string { return join(spec, agent, service, policy) }

// Agents returns the source of #Agents: the agents that a spec can name, by name.
func Agents() string { return join(spec, agent, service, agents, via, own) }

// Presets returns the source of #Presets: what each of egress.presets allows, by name.
func Presets() string { return join(presets) }

func join(files ...string) string {
	return strings.ReplaceAll(strings.Join(files, "\n"), "\npackage schema\n", "\n")
}
