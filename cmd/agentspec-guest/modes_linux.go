package main

import (
	"os"

	"github.com/agentspec/agentspec/internal/guest"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/internal/stage"
	"github.com/agentspec/agentspec/internal/vminit"
)

func init() {
	modes["run"], modes["listen"], modes["relay"] = guest.Run, guest.Listen, guest.Relay
	modes["stage"] = stage.Main
	// The kernel passes on to init whatever it did not understand of its own command line.
	if modes["init"] = vminit.Main; os.Args[0] == inside.Init {
		os.Args = []string{inside.Init, "init"}
	}
}
