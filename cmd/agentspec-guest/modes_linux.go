package main

import (
	"os"

	"github.com/agentspec/agentspec/internal/guest"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/internal/probe"
	"github.com/agentspec/agentspec/internal/stage"
	"github.com/agentspec/agentspec/internal/vminit"
)

func init() {
	modes["serve"] = guest.Serve
	modes["run"] = guest.Run
	modes["enter"] = guest.Enter
	modes["stage"] = stage.Main
	modes["probe"] = probe.Main
	modes["find"] = guest.Find
	// The kernel passes on to init whatever it did not understand of its own command line.
	if modes["init"] = vminit.Main; os.Args[0] == inside.Init {
		os.Args = []string{inside.Init, "init"}
	}
}
