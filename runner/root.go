package runner

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/live"
)

// Installed is what root has installed in a run, as its sandbox says.
type Installed struct {
	System   string   `json:"system"`   // "debian", "ubuntu" or "alpine", which is also the name of its egress preset
	Packages []string `json:"packages"` // those that were asked for by name; sorted
}

// Setup returns the line of a spec that would give the packages to every run.
func (i Installed) Setup() string {
	install := "apt-get update && apt-get install -y "
	if i.System == "alpine" {
		install = "apk add "
	}
	return fmt.Sprintf("setup: {run: [%q], egress: presets: [%q]}", install+strings.Join(i.Packages, " "), i.System)
}

// RootExec is [Run.Exec] as the sandbox's pretend root, whether or not the spec has sudo.
func (run *Run) RootExec(ctx context.Context, command []string, dir string, stdio Stdio) (int, error) {
	e := control.Exec{Command: command, Dir: dir, Root: true}
	status, err := live.Exec(run.logged(ctx), run.stored, e, run.runner.clientStdio(stdio))
	return status, publicError(err)
}
