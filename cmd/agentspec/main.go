// Agentspec runs a coding agent in the sandbox that a repository's agent.cue describes.
package main

import (
	"os"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/cli"
	"github.com/agentspec/agentspec/cmd/agentspec/internal/memory"
)

func main() {
	memory.Limit()
	memory.SettleLater()
	os.Exit(cli.Main(os.Args[1:]))
}
