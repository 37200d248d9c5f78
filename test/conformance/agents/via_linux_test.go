package agents

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

// via returns a project whose agent has that setting, and whose hosts are the stand-in.
func (a agent) via(t *testing.T, setting string, hosts ...string) (*testenv.Project, *vendor) {
	a.host = strings.Join(hosts, " ")
	p, v := a.loggedOut(t, runtimeName())
	p.Write("agent.cue", strings.Replace(p.Read("agent.cue"), fmt.Sprintf("agent: %q", a.name), fmt.Sprintf("agent: {name: %q, via: %s}", a.name, setting), 1))
	return p, v
}

// doTask has the agent do the task, with nothing denied. The stand-in must see key, and its tokens must be counted.
func doTask(t *testing.T, p *testenv.Project, v *vendor, key string) {
	t.Helper()
	result := p.Agentspec("run", "--trust", "--prompt", "the task")
	t.Log(p.Agentspec("log").Stdout)
	result.OK().Says(farewell).Omits(marker).Omits("denied")
	if !v.saw(key, "the task") {
		t.Error("the stand-in did not see the prompt with the real key")
	}
	checkCount(t, p, v)
	checkTask(t, p)
}

func TestClaudeViaBedrock(t *testing.T) {
	testenv.OnceOnly(t)
	p, v := claude.via(t, `bedrock: region: "us-east-1"`, "bedrock-runtime.us-east-1.amazonaws.com", "bedrock.us-east-1.amazonaws.com")
	testenv.WriteFile(t, p.Home+"/.aws/credentials", "[default]\naws_access_key_id = AKIA"+marker+"\naws_secret_access_key = s"+marker+"\n")
	doTask(t, p, v, "AKIA"+marker)
}

func TestClaudeViaVertex(t *testing.T) {
	testenv.LongOnly(t)
	testenv.OnceOnly(t)
	p, v := claude.via(t, `vertex: {project: "acme-dev", region: "us-east5"}`, "us-east5-aiplatform.googleapis.com")
	tokens := testenv.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "ya29.%s", "expires_in": 3600}`, marker)
	})
	testenv.WriteFile(t, p.Home+"/.config/gcloud/application_default_credentials.json",
		fmt.Sprintf(`{"type": "authorized_user", "refresh_token": %q, "token_uri": "http://127.0.0.1:%d"}`, marker, tokens))
	doTask(t, p, v, "ya29."+marker)
}

func TestEachAgentViaAGatewayAndALocalModel(t *testing.T) {
	testenv.LongOnly(t)
	testenv.OnceOnly(t)
	for _, a := range []agent{claude, codex, gemini, opencode, copilot, pi} {
		t.Run(a.name+"/gateway", func(t *testing.T) {
			p, v := a.via(t, `gateway: {url: "https://llm.acme.test/team/v1", key: "GATEWAY_KEY", model: "acme-coder"}`, "llm.acme.test")
			p.Env = append(p.Env, "GATEWAY_KEY=gw-"+marker)
			doTask(t, p, v, "gw-"+marker)
		})
		t.Run(a.name+"/local", func(t *testing.T) {
			local := &vendor{}
			p, _ := a.via(t, fmt.Sprintf(`gateway: {url: "http://localhost:%d", model: "acme-coder"}`, testenv.Serve(t, local.serve)))
			p.Write("task.sh", strings.Replace(task, "echo edited", "export CONTROL=agentspec-placeholder; echo edited", 1))
			doTask(t, p, local, "none")
		})
	}
}

// An issuer is a stand-in for OpenAI's sign-in. Each of its refresh tokens works once, and its first access token is about to expire.
type issuer struct {
	mu               sync.Mutex
	polls, refreshes int
	reused           bool
}

func accessToken(life time.Duration, n int) string {
	claims := fmt.Sprintf(`{"exp": %d, "https://api.openai.com/auth": {"chatgpt_account_id": "account-1"}}`, time.Now().Add(life).Truncate(time.Minute).Unix())
	return fmt.Sprintf("e30.%s.%s%d", base64.RawURLEncoding.EncodeToString([]byte(claims)), marker, n)
}

var renewedToken = accessToken(24*time.Hour, 1)

func (i *issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	var asked map[string]string
	if r.Header.Get("Content-Type") == "application/json" {
		_ = json.NewDecoder(r.Body).Decode(&asked)
	}
	switch {
	case r.URL.Path == "/api/accounts/deviceauth/usercode":
		fmt.Fprint(w, `{"device_auth_id": "d", "user_code": "ABCD-1234", "interval": "1"}`)
	case r.URL.Path == "/api/accounts/deviceauth/token" && i.polls == 0:
		i.polls++
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Path == "/api/accounts/deviceauth/token":
		fmt.Fprint(w, `{"authorization_code": "code", "code_verifier": "verifier"}`)
	case r.FormValue("code") == "code" && r.FormValue("code_verifier") == "verifier":
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": "%s-0"}`, accessToken(time.Minute, 0), marker)
	case asked["refresh_token"] == fmt.Sprint(marker, "-", i.refreshes):
		i.refreshes++
		time.Sleep(500 * time.Millisecond) // so that other runs come to want it meanwhile
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": "%s-%d"}`, renewedToken, marker, i.refreshes)
	default:
		i.reused = true
		http.Error(w, `{"error": {"code": "refresh_token_reused"}}`, http.StatusUnauthorized)
	}
}

// signIn logs in to a ChatGPT plan. The host reaches the issuer through a proxy of the test's.
func signIn(t *testing.T, p *testenv.Project) *issuer {
	i := &issuer{}
	port := testenv.ServeTLS(t, i.serve)
	proxy := testenv.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		client, _, hijackErr := http.NewResponseController(w).Hijack()
		if err != nil || hijackErr != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	})
	p.Env = append(p.Env, fmt.Sprint("HTTPS_PROXY=http://127.0.0.1:", proxy))
	p.Agentspec("login", "codex", "--chatgpt").OK().Says("https://auth.openai.com/codex/device").Says("ABCD-1234").Omits(marker)
	return i
}

func TestCodexUsesAChatGPTPlanWithNoChangeToTheSpec(t *testing.T) {
	testenv.OnceOnly(t)
	subscriber := codex
	subscriber.host = "chatgpt.com"
	p, v := subscriber.loggedOut(t, runtimeName())
	signIn(t, p)
	doTask(t, p, v, renewedToken+" for account-1")
	p.Agentspec("login", "codex", "--remove").OK().Says("removed CHATGPT_LOGIN")
	p.Agentspec("run", "--trust").Says("has no credential")
}

func TestTwentyRunsSpendARefreshTokenOnce(t *testing.T) {
	testenv.OnceOnly(t)
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	v := newVendor(t)
	p.Spec(fmt.Sprintf("agent: \"codex\"\negress: hosts: \"chatgpt.com\": {address: %q, requests: [\"GET /never\"]}", v.address))
	testenv.WriteFile(t, p.Root+"/ca.pem", testenv.Authority())
	p.Env = append(p.Env, "SSL_CERT_FILE="+p.Root+"/ca.pem")
	i := signIn(t, p)
	var runs []*testenv.Process
	for n := range 20 {
		const ask = `curl -sf https://chatgpt.com/backend-api/codex/responses -H "Authorization: Bearer $AGENT_MODEL_KEY" -d run-%d-asks
			! curl -sf https://chatgpt.com/backend-api/conversations -H "Authorization: Bearer $AGENT_MODEL_KEY"`
		runs = append(runs, p.Start(p.RunCommand(fmt.Sprintf(ask, n))))
	}
	for n, run := range runs {
		run.Wait().OK().Omits(marker)
		if !v.saw(renewedToken+" for account-1", fmt.Sprintf("run-%d-asks", n)) {
			t.Errorf("run %d did not have the renewed token", n)
		}
	}
	if i.refreshes != 1 || i.reused {
		t.Errorf("there were %d refreshes; a spent token was used: %v", i.refreshes, i.reused)
	}
}
