package root

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestSetupIsShownAndCanBeStopped(t *testing.T) {
	p := onRunc(t)
	p.Spec(`setup: run: ["echo $((6*7)); sleep 600"]`)
	run := p.Start(p.RunCommand("true"))
	if !testenv.Eventually(func() bool { return strings.Contains(run.Errs.String(), "| 42") }) {
		t.Fatalf("setup's output is not shown: %s", run.Errs.String())
	}
	p.Agentspec("ls").OK().Says("preparing").Says("setup")
	p.Agentspec("log", "--setup").OK().Prints("42\n")
	p.Agentspec("stop", "1")
	run.Wait().Exits(125).Says("stopped")
	p.Agentspec("ls").OK().Says("no runs")
}

func TestSetupDoesNotRunAgainForTheAgentsVariable(t *testing.T) {
	p := onRunc(t)
	const steps = `setup: run: ["echo $A,$B >/etc/setup"], prepare: run: ["echo $A,$B >/etc/prepare"]` + "\n"
	const script = "cat /etc/setup /etc/prepare; echo $A,$B"
	p.Spec(steps + `env: A: "1", runEnv: B: "1"`)
	p.Run(script).OK().Prints("1,\n1,\n1,1\n").Omits("runEnv")
	p.Spec(steps + `env: A: "1", runEnv: B: "2"`)
	p.Run(script).OK().Prints("1,\n1,\n1,2\n").Omits("setup 1/1").Omits("prepare 1/1")
	p.Spec(steps + `env: A: "2", runEnv: B: "2"`)
	p.Run(script).OK().Prints("2,\n2,\n2,2\n").Says("setup runs again because a variable has changed")
	p.Spec(`env: A: "1", runEnv: {A: "2", PATH: "/bin"}`)
	p.Run("true").Exits(125).Says("A is also in env").Says("PATH must be the same")
}
