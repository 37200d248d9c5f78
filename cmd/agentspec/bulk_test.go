package main

import (
	"encoding/json"
	"fmt"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestABatchIsResumed(t *testing.T) {
	testenv.OnceOnly(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			p := testenv.NewProject(t, runc, "host")
			statuses := func() (all string) {
				var tasks []project.Task
				testenv.Check(t, json.Unmarshal([]byte(p.Agentspec("ls", "b1", "--json").OK().Stdout), &tasks))
				for _, task := range tasks {
					all += fmt.Sprintf("%s+%d ", task.Status, task.Added)
				}
				return all
			}
			// The second and the third wait, the first time, and would exit 0 if they were interrupted.
			batch := p.Start(p.Command("agentspec", "run", "--target", "runc", "--count", "4", "--jobs", "2", "--", "sh", "-c",
				`trap 'exit 0' INT; echo try >>tries; case $AGENTSPEC_TASK$(wc -l <tries) in [23]1) echo waiting; while :; do sleep 0.1; done; esac`))
			for _, run := range []string{"b1-2", "b1-3"} {
				batch.Await(`"run":"` + run + `","status":"running"`)
				attached := p.Start(p.Command("agentspec", "attach", run))
				attached.Await("waiting")
				testenv.Check(t, attached.Process.Kill())
				attached.Wait()
			}
			p.Agentspec("run", "--resume", "b1").Exits(125).Says("batch b1 is still running")
			p.Agentspec("discard", "b1").Exits(1).Says("still running")
			testenv.Check(t, batch.Process.Signal(signal))
			if r := batch.Wait(); signal == syscall.SIGINT {
				r.Exits(130).Says("agentspec run --resume b1")
			}
			if got := statuses(); got != "done+1 interrupted+1 interrupted+1 queued+0 " {
				t.Fatalf("after the signal: %s", got)
			}
			p.Agentspec("run", "--resume", "b1").OK().Omits(`"run":"b1-1"`)
			if got := statuses(); got != "done+1 done+2 done+2 done+1 " {
				t.Errorf("at the end: %s", got)
			}
		})
	}
}

func TestABatchIsATableOnATerminal(t *testing.T) {
	p := testenv.NewProject(t, runc, "host")
	term := p.OnTerminal(p.Command("agentspec", "run", "--target", "runc", "--count", "2", "--jobs", "1", "--", "sleep", "600"))
	term.Await("batch b1: 1 running, 1 queued")
	term.Type("\x03")
	term.Await("to go on")
	term.Wait().Exits(130).Says("\x1b[4A\x1b[J").Says("b1-1  interrupted").Omits(`"status"`)
}
