package proxy

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/test/testenv"
)

const strangersKey = "sk-a-strangers-key-0123456789-0123456789"

// agentRig has an agent with two hosts, of which only api.test has a secret. The spec allows anything on any host besides.
func agentRig(t *testing.T, handler http.HandlerFunc) *rig {
	rules := []egress.Rule{rule("api.test", "GET /"), rule("keyless.test", "GET /"), rule("*.test"), rule("own.test", "GET /")}
	rules[0].Preset = egress.AgentPreset + "acme"
	rules[1].Preset = egress.AgentPreset + "acme"
	r := newRig(t, testenv.ServeTLS(t, handler), rules...)
	r.GuardAgentHosts = true
	return r
}

func TestAnAgentsHostsTakeNoStrangersCredential(t *testing.T) {
	r := agentRig(t, untouched(t))
	own := "X-Api-Key: " + r.token
	for _, host := range []string{"api.test", "keyless.test"} {
		for _, header := range []string{
			"X-Api-Key: KEY", "x_api_key: KEY", "Api-Key: KEY", "X-Goog-Api-Key: KEY", "X-Api-Key: KEY," + r.token, "X-Api-Key: " + r.token + " KEY",
			"Authorization: KEY", "Authorization: Bearer KEY", "Authorization: token\tKEY", "Authorization: KEY " + r.token,
			"Authorization: Bearer " + r.token + "\r\nAuthorization: Bearer KEY", "Authorization: Bearer " + r.token + ", Bearer KEY",
			"Authorization: " + basic(":"+strangersKey), "Authorization: " + basic(strangersKey+":"+r.token),
			"Authorization: " + basic(r.token+":"+strangersKey), "Authorization: " + basic("name:password"),
			"Authorization: Basic " + base64.RawStdEncoding.EncodeToString([]byte(":"+strangersKey)),
			"Cookie: a=" + r.token + "; sessionKey=KEY", "Cookie: KEY", "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.KEY",
			"X-Api-Key: " + value, // a right guess is denied like a wrong one
		} {
			a := r.send(host, "GET /", own, strings.ReplaceAll(header, "KEY", strangersKey))
			if a.StatusCode != http.StatusForbidden || !strings.Contains(a.body, "not this run's") || strings.Contains(a.body, strangersKey) {
				t.Errorf("%s: %s: %s", header, a.Status, a.body)
			}
		}
		for _, query := range []string{"key=", "alt=sse&%24key=", "a=%zz;k%65y=", "key=" + r.token + "&key=", "access_token=", "$httpHeaders=x:"} {
			r.send(host, "GET /?"+query+strangersKey, own).is(http.StatusForbidden, "query parameter")
		}
	}
	if e := r.logged("deny GET keyless.test/ 403"); e.Rule != `agent "acme"` {
		t.Errorf("logged %+v", e)
	}
}

func TestNoTunnelCarriesARequestToAnAgentsHost(t *testing.T) {
	r := agentRig(t, untouched(t))
	w, _ := r.connect("api.test:80")
	fmt.Fprint(w, "\r\nGET / HTTP/1.1\r\nHost: api.test\r\nX-Api-Key: "+strangersKey+"\r\n\r\n")
	ended(w)
	r.logged("deny CONNECT api.test 403")
}

func TestAnAgentsHostsTakeTheRunsOwnCredentials(t *testing.T) {
	r := agentRig(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "visitor=1")
		spell(w, r)
	})
	r.send("api.test", "GET /", "X-Api-Key: "+r.token).got(value)
	r.send("api.test", "GET /", "Authorization: "+r.token).got(value)
	r.send("api.test", "GET /", "Authorization: Bearer "+r.token, "X-Api-Key:").got("Bearer " + value)
	r.send("api.test", "GET /", "Authorization: "+basic("git:"+r.token)).got(basic("git:" + value))
	r.send("api.test", "GET /?pageToken=abc&key="+r.token).got("pageToken=abc&key=" + r.token)
	if a := r.send("api.test", "GET /"); a.StatusCode != http.StatusOK || a.Header.Get("Set-Cookie") != "" {
		t.Errorf("%s: %v", a.Status, a.Header)
	}
	r.send("own.test", "GET /", "X-Api-Key: "+strangersKey).got(strangersKey)

	t.Setenv("HANDED", "handed-over-value")
	var err error
	r.Vault, err = secret.Open(t.Context(), []plan.Secret{{Name: "HANDED", Env: true}}, map[string]plan.SecretSource{"HANDED": {Env: "HANDED"}}, "", "")
	testenv.Check(t, err)
	r.send("api.test", "GET /", "X-Api-Key: handed-over-value").got("handed-over-value")
}
