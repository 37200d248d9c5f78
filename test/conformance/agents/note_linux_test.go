package agents

import (
	"fmt"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// The first start has the user's own instructions mounted, and the second has other grants.
func TestTheNoteReachesTheModel(t *testing.T) {
	testenv.OnceOnly(t)
	for _, c := range []struct {
		agent
		instructions string
	}{
		{claude, "~/.claude/CLAUDE.md"},
		{codex, "~/.codex/AGENTS.md"},
		{gemini, "~/.gemini/GEMINI.md"},
		{opencode, "~/.config/opencode/AGENTS.md"},
		{pi, "~/.pi/agent/AGENTS.md"},
		{copilot, "~/.copilot/copilot-instructions.md"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, v := c.project(t, runtimeName())
			p.Write("task.sh", "true\n")
			spec := p.Read("agent.cue")
			testenv.WriteFile(t, p.Root+"/mine.md", "Prefer short names.\n")
			p.Write("agent.cue", spec+fmt.Sprintf("mounts: %q: source: %q\n", c.instructions, p.Root+"/mine.md"))
			p.Agentspec("run", "--trust", "--name", "told", "--prompt", "first task").OK().Omits("warning: agent")
			if !v.saw(c.key, "first task", "Prefer short names.", "agentspec allow --run told HOST", "You have no `sudo`") {
				t.Error("the model did not get both the note and the user's instructions")
			}
			p.Write("agent.cue", spec+"egress: hosts: \"later.test\": {}\n")
			p.Agentspec("run", "--trust", "--resume", "told", "--prompt", "second task").OK()
			if !v.saw(c.key, "second task", "`later.test`, port 443") {
				t.Error("the model did not get the new note after a resume")
			}
			p.Agentspec("diff", "--name-only").OK().Prints("")
		})
	}
}
