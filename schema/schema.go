// Package schema holds the CUE definition of agent.cue. Its comments are the
// reference for each field, and it is the only place that states a default.
package schema

import _ "embed"

// Spec is the CUE source that defines #Spec.
//
//go:embed spec.cue
var Spec string
