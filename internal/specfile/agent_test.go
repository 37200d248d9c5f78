package specfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/testenv"
)

func TestEveryAgentCompilesAndReachesOnlyItsAPI(t *testing.T) {
	names := Config{}.AgentNames()
	if want := "aider claude codex copilot gemini opencode"; strings.Join(names, " ") != want {
		t.Errorf("the presets are %v", names)
	}
	for _, name := range names {
		spec, diags := load(t, fmt.Sprintf("image: \"host\"\nagent: %q", name))
		if len(diags) > 0 {
			t.Fatalf("%s: %v", name, diags)
		}
		p := spec.Plan
		for _, s := range p.Secrets {
			if s.Broker == nil || s.Env || s.InFile() {
				t.Errorf("%s hands over %s", name, s.Name)
			}
		}
		for _, r := range p.Egress {
			for _, path := range []string{"/api/event_logging/batch", "/v1/files", "/upload/v1beta/files", "/api/oauth/claude_cli/create_api_key", "/graphql", "/mcp", "/telemetry"} {
				if len(egress.Rules{r}.ForRequest("POST", path)) > 0 {
					t.Errorf("%s may post to %s%s", name, r.Host, path)
				}
			}
		}
		for _, conversation := range []string{"", "saved"} {
			command := p.Agent.Command("--a prompt", conversation, "--more")
			at := slices.IndexFunc(command, func(word string) bool { return strings.HasSuffix(word, "--a prompt") })
			if at < 1 || command[at] == "--a prompt" && (command[at-1] != "--" || slices.Index(command, "--more") > at) {
				t.Errorf("in %q, the prompt could be taken for a flag, or the flag for the prompt", command)
			}
		}
		if slices.Equal(p.Agent.Command("", "saved"), p.Command) {
			t.Errorf("%s cannot resume", name)
		}
	}
}

func TestSpecRefinesAgent(t *testing.T) {
	spec, diags := load(t, `image: "host"
		agent: {name: "claude", env: DISABLE_TELEMETRY: "0", hosts: "gateway.test": {}}
		secrets: ANTHROPIC_API_KEY: {from: env: "TEAM_KEY", broker: hosts: ["gateway.test"]}
		egress: hosts: "api.anthropic.com": {address: "127.0.0.9", requests: ["GET /"]}`)
	testenv.Check(t, diags.Err())
	p := spec.Plan
	if len(p.Secrets) != 2 || p.Secrets[0].From.Env != "TEAM_KEY" || p.Agent.Env["DISABLE_TELEMETRY"] != "0" || p.Agent.Env["IS_SANDBOX"] != "1" {
		t.Errorf("got %+v and %v", p.Secrets, p.Agent.Env)
	}
	if route := p.Egress.ForHost("api.anthropic.com").ForRequest("POST", "/v1/messages").Route(); route.Address.String() != "127.0.0.9" {
		t.Errorf("the preset's rule leads to %v", route)
	}
}

func TestInstallationIsMountedWithWhatItNeeds(t *testing.T) {
	dir := testenv.TempDir(t)
	testenv.WriteFile(t, dir+"/venv/pyvenv.cfg", "version = 3.12\nhome = "+dir+"/python/bin\n")
	for file, want := range map[string][]string{
		"/versions/2.1":                          {"/versions"},
		"/bin/codex":                             {"/bin/codex"},
		"/lib/node_modules/a/node_modules/b/cli": {"/lib/node_modules"},
		"/venv/bin/aider":                        {"/venv", "/python"},
	} {
		if got := installation(dir + file); strings.ReplaceAll(fmt.Sprint(got), dir, "") != fmt.Sprint(want) {
			t.Errorf("%s needs %v, want %v", file, got, want)
		}
	}
}
