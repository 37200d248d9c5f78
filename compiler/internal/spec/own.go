package spec

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
)

// ownFields is an entry of schema/own.cue.
type ownFields struct {
	Copied []string
	Merged map[string][]string
}

// ownSettings returns those of an agent's usual files that the user has. No spec has a say in which those are.
func ownSettings(agent, home string) (settings []plan.AgentSetting) {
	own := builtIn().Own[agent]
	for _, path := range own.Copied {
		settings = append(settings, plan.AgentSetting{Path: path})
	}
	for _, path := range slices.Sorted(maps.Keys(own.Merged)) {
		settings = append(settings, plan.AgentSetting{Path: path, Merged: true, Omit: own.Merged[path]})
	}
	return slices.DeleteFunc(settings, func(s plan.AgentSetting) bool {
		_, err := os.Stat(filepath.Join(home, s.Path))
		return err != nil
	})
}
