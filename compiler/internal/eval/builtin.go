package eval

import (
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	"github.com/agentspec/agentspec/schema"
)

// definitions returns the files of the schema as one, since they refer to each other.
func definitions(files ...string) string {
	return strings.ReplaceAll(strings.Join(files, "\n"), "\npackage schema\n", "\n")
}

// BuiltIn returns the schema's agents and egress presets, as JSON. No input of the user's is evaluated.
func BuiltIn() []byte {
	source := definitions(schema.Spec, schema.Agent, schema.Agents, schema.Presets, "agents: #Agents, presets: #Presets")
	data, err := cuecontext.New().CompileString(source, cue.Filename("schema")).MarshalJSON()
	if err != nil {
		panic(err) // the schema is part of the program
	}
	return data
}
