package agents

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

// listed returns what ls says of the first run.
func listed(t *testing.T, p *testenv.Project) runner.Info {
	t.Helper()
	var runs []runner.Info
	testenv.Check(t, json.Unmarshal([]byte(p.Agentspec("ls", "--json").OK().Stdout), &runs))
	return runs[0]
}

// checkTurn checks what is kept of a run that had a prompt.
func checkTurn(t *testing.T, p *testenv.Project, v *vendor, prompt string) {
	t.Helper()
	if run := listed(t, p); run.Prompt != prompt {
		t.Errorf("the run is listed with the prompt %q", run.Prompt)
	}
	p.Agentspec("log", "--answer").OK().Says(farewell)
	checkCount(t, p, v)
}

func checkCount(t *testing.T, p *testenv.Project, v *vendor) {
	t.Helper()
	if got, want := listed(t, p).Tokens, v.total(); got != want || want.Spent() == 0 {
		t.Errorf("the run has counted %+v, and the vendor has reported %+v", got, want)
	}
}

// The budget is spent by the reply that has the agent run its task, so the next request is refused.
func TestAgentStopsAtItsBudget(t *testing.T) {
	testenv.OnceOnly(t)
	for _, c := range []struct {
		agent
		budget string
	}{
		{claude, "1"},
		{codex, "2000"},    // It first warms its socket up.
		{gemini, "2000"},   // It first asks which model suits the task.
		{opencode, "2000"}, // It also asks for a title.
		{copilot, "1"},
		{pi, "1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, v := c.project(t, runtimeName())
			p.Write("task.sh", "echo edited >notes.txt\n")
			p.Write("agent.cue", p.Read("agent.cue")+"limits: tokens: "+c.budget+"\n")
			p.Agentspec("run", "--trust", "--prompt", "the task").Says("has spent its budget of tokens").Says("raise the budget")
			checkCount(t, p, v)
			if denials := p.Agentspec("log", "--denied").OK().Stdout; strings.Count(denials, "(limits.tokens)") != 1 {
				t.Errorf("the agent did not give up at the first refusal:\n%s", denials)
			}
			p.Agentspec("diff", "--name-only").OK().Prints("notes.txt\n")
		})
	}
}

// The other presets' agents call no hook when they are interrupted.
func TestInterruptEndsTheTurn(t *testing.T) {
	testenv.LongOnly(t)
	for _, c := range []struct {
		agent
		prompt string
	}{{codex, "Ask Codex"}, {opencode, "Ask anything"}} {
		t.Run(c.name, func(t *testing.T) {
			p, _ := c.project(t, runtimeName())
			p.Write("task.sh", "touch started; sleep 600\n")
			s := newScreen(p, "agentspec run")
			s.await(c.prompt)
			time.Sleep(3 * time.Second) // or the first keys may be lost
			s.submit("do the task")
			if !testenv.Eventually(func() bool { return listed(t, p).Files > 0 }) {
				t.Fatal("the agent has not begun its task")
			}
			if run := listed(t, p); run.Activity != runner.Working || !strings.HasSuffix(run.Message, toolCommand) {
				t.Errorf("during its task, the run is listed as %+v", run)
			}
			interrupt := func() bool {
				s.tmux("send-keys", "Escape") // opencode wants it twice.
				time.Sleep(time.Second)
				return listed(t, p).Activity == runner.Waiting
			}
			if !testenv.Eventually(interrupt) {
				t.Errorf("after an interrupt, the run is listed as %+v", listed(t, p))
			}
		})
	}
}
