package spec

import (
	_ "embed"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/compiler/plan"
)

// earlierPresetsJSON has the presets as they were before they had hooks and a note.
// Stored approvals hold a digest of these files, so it must never change.
//
//go:embed earlierpresets.json
var earlierPresetsJSON []byte

type earlierPreset struct {
	Files map[string]string // by their path relative to the sandbox's home
	Env   []string          // names
}

var earlierPresets = sync.OnceValue(func() (presets map[string]earlierPreset) {
	if err := json.Unmarshal(earlierPresetsJSON, &presets); err != nil {
		panic(err) // The file is part of the program.
	}
	return presets
})

// earlierAgent returns a with the earlier preset in the place of the present one. All that is not the preset's own stays,
// so that a spec cannot pass off a change as one of the preset's. note is as it was written.
func earlierAgent(a *plan.Agent, note *plan.AgentNote) *plan.EarlierAgent {
	was, isPreset := earlierPresets()[a.Name]
	now := builtIn().Agents[a.Name]
	if !isPreset || !reflect.DeepEqual(note, now.Note) {
		return nil
	}
	earlier := &plan.EarlierAgent{Files: maps.Clone(was.Files)}
	for name, content := range a.Files {
		if own, has := now.Files["~/"+name]; !has || own != content {
			earlier.Files[name] = content
		}
	}
	for _, name := range slices.Sorted(maps.Keys(now.Env)) {
		if a.Env[name] == now.Env[name] && !slices.Contains(was.Env, name) {
			earlier.NewEnv = append(earlier.NewEnv, name)
		}
	}
	return earlier
}
