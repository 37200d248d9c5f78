package proxy

import (
	"net/http"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret/cloud"
)

// Some requests the proxy does not pass on, but serves itself: those of git, and that for a token of Google Cloud.

// noRequest matches nothing, since no method has a small letter.
const noRequest egress.Request = "none /"

func isServed(r egress.Rule) bool { return slices.Contains(r.Requests, noRequest) }

// servedRules returns a rule for each host that the proxy serves. It lets a client connect, and allows no request by itself.
func servedRules(c Config) (rules egress.Rules) {
	add := func(field string, host egress.Host, port uint16) {
		rules = append(rules, egress.Rule{
			Host: egress.Pattern(host), Ports: []uint16{port}, Requests: []egress.Request{noRequest}, Preset: egress.CloudPreset + field,
		})
	}
	if c.Git != nil {
		for _, server := range c.Git.Servers() {
			add(gitRule, server.Host, server.Port)
		}
	}
	if c.Vault.GooglePlaceholder() != "" {
		add(string(plan.Google), cloud.GoogleTokenHost, egress.HTTPSPort)
	}
	return rules
}

// serveItself answers a request if it is one that the proxy serves. An error means that nothing has been written to w.
func (x *exchange) serveItself(w http.ResponseWriter, r *http.Request, c *client) (answered bool, err error) {
	if len(x.p.served) == 0 || !x.secure || x.judgeHost() != nil || !slices.ContainsFunc(x.rules, isServed) {
		return false, nil
	}
	if x.host == cloud.GoogleTokenHost && r.Method == http.MethodPost && r.URL.Path == "/token" {
		x.answerGoogleToken(w)
		return true, nil
	}
	if x.p.Git == nil {
		return false, nil
	}
	return x.serveGit(w, r, c)
}
