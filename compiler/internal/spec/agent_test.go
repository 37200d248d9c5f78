package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestEveryAgentCompilesAndReachesOnlyItsAPI(t *testing.T) {
	names := Config{}.AgentNames()
	if want := "aider claude codex copilot gemini opencode pi"; strings.Join(names, " ") != want {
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

// loadPreset returns the rules of an agent's preset.
func loadPreset(t *testing.T, name string) egress.Rules {
	spec, diags := load(t, fmt.Sprintf("image: \"host\"\nagent: %q", name))
	if len(diags) > 0 {
		t.Fatalf("%s: %v", name, diags)
	}
	return spec.Plan.Egress
}

func TestPresetsListExactPaths(t *testing.T) {
	// A star stands for a model's name, before a fixed action if the request can change something.
	exact := regexp.MustCompile(`^([A-Z]+ [^*]+|GET [^*]*/models/\*|POST [^*]+/models/\*:\w+|GET [^*]+/memory/\*/enabled)$`)
	for _, name := range (Config{}).AgentNames() {
		for _, rule := range loadPreset(t, name) {
			if rule.Open() {
				t.Errorf("%s may send anything to %s", name, rule.Host)
			}
			for _, request := range rule.Requests {
				if !exact.MatchString(string(request)) {
					t.Errorf("%s allows %s on %s", name, request, rule.Host)
				}
			}
		}
	}
}

// Users have approved these rules. A preset that allowed more would have every one of them asked again.
func TestPresetsAllowNoMoreThanWasApproved(t *testing.T) {
	rule := func(host egress.Pattern, requests ...egress.Request) egress.Rule {
		slices.Sort(requests)
		return egress.Rule{Host: host, Ports: []uint16{443}, Requests: requests}
	}
	openAI := rule("api.openai.com", "POST /v1/responses/**", "GET /v1/responses", "POST /v1/chat/completions", "GET /v1/models/**")
	google := rule("generativelanguage.googleapis.com", "POST /*/models/*", "GET /*/models/**")
	anyProvider := egress.Rules{
		openAI, google,
		rule("api.anthropic.com", "POST /v1/messages/**", "GET /v1/models/**"),
		rule("openrouter.ai", "POST /api/v1/chat/completions", "GET /api/v1/models/**"),
	}
	copilot := egress.Rules{rule("api.github.com", "GET /user",
		"GET /copilot_internal/user", "GET /copilot_internal/managed_settings", "GET /copilot_internal/team_customizations")}
	for _, prefix := range []egress.Pattern{"api", "api.individual", "api.business", "api.enterprise"} {
		copilot = append(copilot, rule(prefix+".githubcopilot.com",
			"GET /models/**", "POST /models/**", "GET /agents/swe/internal/memory/*/enabled",
			"POST /chat/completions", "GET /responses", "POST /responses/**", "POST /v1/messages/**"))
	}
	for name, approved := range map[string]egress.Rules{
		"claude":   {rule("api.anthropic.com", "POST /v1/messages/**", "GET /v1/models/**", "GET /api/**", "HEAD /api/**")},
		"codex":    {openAI},
		"gemini":   {google},
		"opencode": anyProvider,
		"aider":    anyProvider,
		"copilot":  copilot,
	} {
		for _, gain := range reach.Gains(approved, loadPreset(t, name)) {
			t.Errorf("%s gains %v on %s", name, gain.Requests, gain.Host)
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
