// Package schema holds the CUE definitions of agent.cue, config.cue and the
// presets. Their comments are the reference for each field, and they are the
// only place that states a default.
package schema

import _ "embed"

// Spec is the CUE source that defines #Spec.
//
//go:embed spec.cue
var Spec string

// Config is the CUE source that defines #Config.
//
//go:embed config.cue
var Config string

// Presets is the CUE source that defines #Presets.
//
//go:embed presets.cue
var Presets string

// Agent is the CUE source that defines #Agent. It refers to #Spec, and #Spec to it.
//
//go:embed agent.cue
var Agent string

// Agents is the CUE source that defines #Agents, the agents' presets.
//
//go:embed agents.cue
var Agents string

// Policy is the CUE source that defines #Policy. It refers to the definitions of [Spec].
//
//go:embed policy.cue
var Policy string
