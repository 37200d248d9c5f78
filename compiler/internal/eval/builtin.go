package eval

import (
	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	"github.com/agentspec/agentspec/schema"
)

// BuiltIn returns the schema's agents and egress presets, as JSON. No input of the user's is evaluated.
func BuiltIn() []byte {
	source := schema.Agents() + schema.Presets() + "agents: #Agents, presets: #Presets, via: #Via, gatewayRequests: _gatewayRequests, own: #Own"
	data, err := cuecontext.New().CompileString(source, cue.Filename("schema")).MarshalJSON()
	if err != nil {
		panic(err) // the schema is part of the program
	}
	return data
}
