package access_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/test/testenv"
)

// The file has what a release approved for each preset, before those had hooks and a note. It stays as it is.
func TestAnApprovalOutlastsChangesToAPreset(t *testing.T) {
	data, err := os.ReadFile("testdata/approvals-v1.json")
	testenv.Check(t, err)
	var approved map[string]access.Summary
	testenv.Check(t, json.Unmarshal(data, &approved))
	widened := func(name, fields string) access.Findings {
		now := summarize(t, `image: "host", agent: {name: "`+name+`", `+fields+`}`)
		return access.Compare(approved[name], now).Only(access.Widened)
	}
	for _, name := range []string{"aider", "claude", "codex", "copilot", "gemini", "opencode"} {
		if found := widened(name, ""); len(found) > 0 {
			t.Errorf("%s needs a new approval for %+v", name, found)
		}
	}
	for _, fields := range []string{
		`args: ["--other"]`,
		`note: files: ["~/.profile"]`,
		`files: "~/.profile": ""`,
		`files: "~/.config/opencode/plugins/agentspec.js": "other"`,
		`env: OPENCODE_CONFIG_CONTENT: "{}"`,
	} {
		if len(widened("opencode", fields)) == 0 {
			t.Errorf("the approval covers  %s", fields)
		}
	}
}
