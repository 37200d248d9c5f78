package spec

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

const (
	startField   = diag.Field("start")
	maxProcesses = 32
)

type processFields struct {
	Command, Ready []string
	ReadyWithin    string
	ShellEnv       plan.ShellEnv
}

// start checks the processes that run beside the agent.
func (c *checker) start(fields map[string]processFields) []plan.Process {
	if len(fields) > maxProcesses {
		message := fmt.Sprintf("start has %d processes, and a run can have %d", len(fields), maxProcesses)
		c.report(c.src.AtLabel(startField, message, "start several of them from one script"))
		return nil
	}
	var processes []plan.Process
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		f := startField.Key(name)
		in := fields[name]
		if !serviceName().MatchString(name) { // It becomes part of a file's name.
			c.report(c.src.AtLabel(f, fmt.Sprintf("%.130q cannot name a process", name),
				`use at most 128 letters, digits, "_", "-" and ".", as in "web"`))
		}
		c.commandAt(f.Key("command"), append([]string{}, in.Command...))
		c.commandAt(f.Key("ready"), in.Ready)
		within := c.duration(f.Key("readyWithin"), in.ReadyWithin)
		processes = append(processes, plan.Process{
			Name: name, Command: in.Command, Ready: in.Ready, ReadyWithin: within, ShellEnv: in.ShellEnv,
		})
	}
	return processes
}
