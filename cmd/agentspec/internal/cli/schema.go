package cli

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/schema"
)

var schemaCommand = command{
	name:    "schema",
	summary: "Print the CUE definition of a spec, #Spec, for editors and cue vet",
	example: "{ agentspec schema; echo '#Spec'; } >/tmp/schema.cue; cue vet -c agent.cue /tmp/schema.cue",
	define: func(*pflag.FlagSet) action {
		return func(context.Context, invocation) error {
			_, err := fmt.Print(schema.Spec())
			return err
		}
	},
}
