package cli

import (
	"strings"

	"github.com/agentspec/agentspec/schema"
)

// presetNames returns what egress.presets takes, which the schema lists as alternatives on one line.
func presetNames() (names []string) {
	_, rest, _ := strings.Cut(schema.Spec(), "\n#PresetName: ")
	alternatives, _, _ := strings.Cut(rest, "\n")
	for quoted := range strings.SplitSeq(alternatives, "|") {
		names = append(names, strings.Trim(quoted, `" `))
	}
	return names
}
