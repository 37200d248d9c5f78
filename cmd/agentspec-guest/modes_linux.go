package main

import (
	"github.com/agentspec/agentspec/internal/guest"
	"github.com/agentspec/agentspec/internal/stage"
)

func init() {
	modes["serve"] = guest.Serve
	modes["run"] = guest.Run
	modes["enter"] = guest.Enter
	modes["stage"] = stage.Main
}
