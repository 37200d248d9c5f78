package agents

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// installed returns a path that scripts/agents.sh has made.
func installed(t *testing.T, name string) string {
	path := filepath.Join("/", os.Getenv(packagesVariable), name)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, name)
	}
	return path
}

func TestTheTypeScriptClientHandsOverAPrompt(t *testing.T) {
	testenv.LongOnly(t)
	testenv.Require(t, "node")
	script, err := filepath.Abs("testdata/client.cjs")
	testenv.Check(t, err)
	p, _ := claude.project(t, runtimeName())
	p.Write("task.sh", "echo edited >notes.txt\n")
	p.Env = append(p.Env, "NODE_PATH="+installed(t, "mcp-client/node_modules"))
	p.Start(p.Command("node", script)).Wait().OK().Prints(
		"diff discard exec fork list log output start stop wait\nunapplied " + farewell + " true\nnotes.txt\ntrue true\nedited\n1\n")
}

// Claude Code runs on the host here. Its model is a script of three calls.
func TestClaudeCodeHandsOverACommand(t *testing.T) {
	testenv.LongOnly(t)
	testenv.OnceOnly(t)
	calls := []struct{ tool, input string }{
		{"start", `{"name":"handed","command":["sh","-c","echo from-the-sandbox >notes.txt"]}`},
		{"wait", `{"run":"handed"}`},
		{"diff", `{"run":"handed"}`},
	}
	var seen testenv.Buffer
	port := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		body := string(data)
		fmt.Fprintln(&seen, body)
		events := anthropicReply("", "", "")
		if done := strings.Count(body, `"type":"tool_result"`); done < len(calls) && strings.Contains(body, "mcp__agentspec__start") {
			events = anthropicReply(fmt.Sprint(callID, done), "mcp__agentspec__"+calls[done].tool, calls[done].input)
		}
		stream(w, events)
	})
	p := testenv.NewProject(t, testenv.Named(runtimeName()), "host")
	p.Spec(fmt.Sprintf("targets: [%q]", p.Runtime.Target))
	p.Env = append(p.Env, fmt.Sprint("ANTHROPIC_BASE_URL=http://127.0.0.1:", port), "ANTHROPIC_API_KEY="+claude.key,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	p.Sh("tar -xzf " + installed(t, "claude/build.tgz") + " -C ~")
	p.Sh("~/package/claude mcp add agentspec -- agentspec mcp")
	p.Sh("~/package/claude --allowedTools mcp__agentspec --print -- 'Hand it over' </dev/null")
	for _, text := range []string{"Only the user can bring the changes", "unapplied", "+from-the-sandbox"} {
		if !strings.Contains(seen.String(), text) {
			t.Errorf("the model has not seen %q", text)
		}
	}
	p.Agentspec("diff", "handed", "--name-only").OK().Prints("notes.txt\n")
}
