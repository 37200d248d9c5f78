package agents

import (
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

const skill = "---\nname: roofing\ndescription: Mends a leaking roof.\n---\nUse slate.\n"

// ownFiles are what a user may have, with logins and with settings that would bring dialogs back.
var ownFiles = map[string]string{
	".claude/CLAUDE.md":               "Prefer short names.\n",
	".claude/skills/roofing/SKILL.md": skill,
	".claude/skills/roofing/.env":     "KEY=" + marker,
	".claude/.credentials.json":       marker,
	".claude/history.jsonl":           marker,
	".claude/settings.json": `{"model": "own-model", "apiKeyHelper": "echo ` + marker + `", "permissions": {"defaultMode": "plan", "ask": ["Bash"]},
		"env": {"OWN": "1", "GITHUB_TOKEN": "` + marker + `", "ANTHROPIC_BASE_URL": "https://elsewhere.test"}, "sandbox": {"enabled": true},
		"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}`,
	".codex/AGENTS.md":               "Prefer short names.\n",
	".codex/skills/roofing/SKILL.md": skill,
	".codex/auth.json":               marker,
	".codex/config.toml": "model = \"own-model\"\napproval_policy = \"untrusted\"\nmodel_provider = \"mine\"\ntool_output_token_limit = 9000\n" +
		"[model_providers.mine]\nexperimental_bearer_token = \"" + marker + "\"\n[mcp_servers.a]\ncommand = \"absent\"\n",
	".gemini/GEMINI.md":               "Prefer short names.\n",
	".gemini/skills/roofing/SKILL.md": skill,
	".gemini/settings.json":           `{"security": {"auth": {"selectedType": "oauth-personal"}}, /* mine */ "ui": {"hideTips": true}}`,
}

func TestTheUsersOwnSettingsComeWithoutLoginsOrDialogs(t *testing.T) {
	testenv.OnceOnly(t)
	for _, c := range []struct {
		agent
		prompt, model string
	}{{claude, "bypass permissions on", "own-model"}, {codex, "Ask Codex", "own-model"}, {gemini, "Type your message", ""}} {
		t.Run(c.name, func(t *testing.T) {
			p, v := c.project(t, runtimeName())
			for name, content := range ownFiles {
				testenv.WriteFile(t, p.Home+"/"+name, content)
			}
			testenv.WriteFile(t, p.Home+"/.config/agentspec/config.cue", "copyAgentSettings: true\n")
			p.Agentspec("run", "--prompt", "the task").Exits(125).Says("~/." + c.name + "/skills")
			p.Agentspec("run", "--trust", "--prompt", "the task").OK().Says(farewell).Omits("denied")
			for _, text := range []string{"Prefer short names.", "roofing", c.model, "agentspec allow --run"} {
				if !v.saw(c.key, text) {
					t.Errorf("the model did not get %q", text)
				}
			}
			checkTask(t, p)
			if testenv.Long() {
				s := newScreen(p, "agentspec run --trust")
				s.await(c.prompt)
				time.Sleep(3 * time.Second) // for a dialog that comes late
				s.submit("do the task")
				s.await(farewell)
			}
		})
	}
}
