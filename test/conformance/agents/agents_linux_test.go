package agents

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

var (
	claude   = agent{name: "claude", host: "api.anthropic.com", key: "sk-ant-api03-" + marker}
	codex    = agent{name: "codex", host: "api.openai.com", key: "sk-proj-" + marker}
	gemini   = agent{name: "gemini", host: "generativelanguage.googleapis.com", key: "AIza" + marker, needs: []string{"node"}}
	opencode = agent{name: "opencode", host: "api.anthropic.com", key: "sk-ant-api03-" + marker}
	pi       = agent{name: "pi", host: "api.anthropic.com", key: "sk-ant-api03-" + marker, needs: []string{currentNode}}
	copilot  = agent{name: "copilot", host: "api.github.com api.githubcopilot.com api.individual.githubcopilot.com", key: "github_pat_" + marker, needs: []string{"node"}}
)

func runtimeName() string { return cmp.Or(os.Getenv("AGENTSPEC_TEST_AGENT_RUNTIME"), "runc") }

// checkTask applies a run, in which the agent must have done the task, and in whose sandbox the key must not have been.
func checkTask(t *testing.T, p *testenv.Project) {
	t.Helper()
	p.Agentspec("diff", "--name-only").OK().Prints("found.txt\nnotes.txt\n")
	p.Agentspec("apply").OK()
	if got := p.Read("notes.txt") + p.Read("found.txt"); !regexp.MustCompile(`^edited\nkey: 0 0\ncontrol: [1-9]\d* [1-9]\d*\ntest@example.test\n$`).MatchString(got) {
		t.Errorf("the task gave %q", got)
	}
}

func TestAgentDoesATask(t *testing.T) {
	testenv.OnceOnly(t)
	for _, a := range []agent{claude, codex, gemini, opencode, copilot, pi} {
		t.Run(a.name, func(t *testing.T) {
			p, v := a.project(t, runtimeName())
			first := p.Agentspec("run", "--prompt", "--first task").OK().Says(farewell).Says("fetching").Omits(marker).Omits("denied")
			t.Log(first.Stderr, p.Agentspec("log").Stdout)
			if !v.saw(a.key, "--first task") {
				t.Fatal("the stand-in did not see the prompt with the real key")
			}
			first.Says("sh task.sh").Says("to go on").Says("agentspec run --resume 1")
			checkTurn(t, p, v, "--first task")
			checkTask(t, p)
			p.Agentspec("run", "--resume", "1", "--prompt", "second task").OK().Says(farewell).Omits("fetching")
			if !v.saw(a.key, "--first task", "second task") {
				t.Error("the resumed run did not go on with the conversation")
			}
			p.Agentspec("run", "--fork", "1@1", "--prompt", "forked task").OK().Says(farewell)
			if !v.saw(a.key, "--first task", "forked task") || v.saw(a.key, "second task", "forked task") {
				t.Error("the fork did not go on with the conversation as it was at the checkpoint")
			}
			if testenv.Long() {
				newScreen(p, "agentspec run --resume 1").await("second task")
			}
		})
	}
}

// A screen is a real terminal, with agentspec in it.
type screen struct{ *testenv.Project }

func newScreen(p *testenv.Project, command string) screen {
	testenv.Require(p.T, "tmux")
	s := screen{p}
	s.tmux("new-session", "-d", "-x", "120", "-y", "40", command+"; echo ended with $?; sleep 100")
	p.T.Cleanup(func() {
		p.Agentspec("stop")
		s.tmux("kill-server")
	})
	return s
}

func (s screen) tmux(args ...string) string {
	return s.Start(s.Command("tmux", append([]string{"-u", "-f", "/dev/null", "-S", s.Root + "/tmux"}, args...)...)).Wait().OK().Stdout
}

func (s screen) await(text string) (shown string) {
	s.T.Helper()
	for end := time.Now().Add(100 * time.Second); !strings.Contains(shown, text); time.Sleep(300 * time.Millisecond) {
		if shown = s.tmux("capture-pane", "-p"); time.Now().After(end) || strings.Contains(shown, "ended with") {
			s.T.Fatalf("no %q on the screen:\n%s", text, shown)
		}
	}
	return shown
}

func (s screen) submit(prompt string) {
	s.T.Helper()
	s.tmux("send-keys", "-l", prompt)
	s.await(prompt)
	time.Sleep(time.Second) // or the key would count as part of a paste
	s.tmux("send-keys", "Enter")
}

// deniedByPreset matches a line of the log that denies a request to one of the agent's own hosts.
var deniedByPreset = regexp.MustCompile(` deny .*\(agent "`)

// Nothing but the task is typed, so any question on the way would fail the test.
func TestFirstScreenIsThePrompt(t *testing.T) {
	testenv.LongOnly(t)
	subscriber := claude
	subscriber.key = "sk-ant-oat01-" + marker
	for name, c := range map[string]struct {
		agent
		prompt string
	}{
		"claude":              {claude, "bypass permissions on"},
		"claude-subscription": {subscriber, "bypass permissions on"},
		"codex":               {codex, "Ask Codex"},
		"gemini":              {gemini, "Type your message"},
		"opencode":            {opencode, "Ask anything"},
		"pi":                  {pi, "/workspace"},
		"copilot":             {copilot, "/ commands"},
	} {
		t.Run(name, func(t *testing.T) {
			p, v := c.project(t, runtimeName())
			s := newScreen(p, "agentspec run")
			s.await(c.prompt)
			time.Sleep(3 * time.Second) // for a dialog that comes late
			t.Log(s.await(c.prompt))
			s.submit("do the task")
			t.Log(s.await(farewell))
			p.Agentspec("wait", "--for", "idle", "--timeout", "1m").OK().Says("run 1 is waiting for you")
			if run := listed(t, p); run.Activity != runner.Waiting || run.Prompt != "do the task" || run.Files != 2 {
				t.Errorf("at the end of its turn, the run is listed as %+v", run)
			}
			p.Agentspec("checkpoints").OK().Says("found.txt")
			if !v.saw(c.key, "do the task") {
				t.Error("the stand-in did not see the prompt with the real key")
			}
			if log := p.Agentspec("log").Stdout; deniedByPreset.MatchString(log) {
				t.Errorf("the preset lacks a request that the agent makes:\n%s", log)
			}
			p.Agentspec("stop").OK()
			checkCount(t, p, v)
			checkTask(t, p)
		})
	}
}
