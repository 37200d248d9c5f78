package main

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/guest"
	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/sudo"
	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/vminit"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/stage"
)

func init() {
	modes["run"], modes["listen"], modes["relay"] = guest.Run, guest.Listen, guest.Relay
	modes["stage"] = stage.Main
	modes["sudo"] = sudo.Main
	modes[sudo.ServerMode] = sudo.Serve
	modes[sudo.BecomeMode] = guest.Become
	if filepath.Base(os.Args[0]) == "sudo" {
		os.Args = slices.Insert(os.Args, 1, "sudo")
	}
	if name := filepath.Base(os.Args[0]); slices.Contains(guest.StepDownPrograms, name) {
		modes[name] = func(args []string) (int, error) { return guest.StepDown(name, args) }
		os.Args = slices.Insert(os.Args, 1, name)
	}
	// The kernel passes on to init whatever it did not understand of its own command line.
	if modes["init"] = vminit.Main; os.Args[0] == inside.Init {
		os.Args = []string{inside.Init, "init"}
	}
}
