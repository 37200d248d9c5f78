package proxy

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret/chatgpt"
)

// The login of a cloud or of ChatGPT opens far more than a sandbox is granted. So a wider rule of egress, such as "*", does not widen its use.

// judgeRequestAndLogin is [exchange.judgeRequest], and also holds a login in the request to what that is granted for.
func (x *exchange) judgeRequestAndLogin(r *http.Request) (string, *refusal) {
	bounds, origin := x.loginRules(r)
	if origin == "" {
		return x.judgeRequest(r)
	}
	// This comes first, since the denial by a rule would offer a grant that cannot help.
	named := x.rules
	reason := fmt.Sprintf("its login is not granted for %s %.300s, and only %s can say what it is for", r.Method, rawPath(r), origin)
	outside := &refusal{rule: named[0].Name(), reason: reason, specific: true}
	if len(bounds) == 0 {
		return "", outside
	}
	x.rules = bounds
	granted, refused := x.judgeRequest(r)
	x.rules = named
	if refused != nil {
		return "", outside
	}
	path, refused := x.judgeRequest(r)
	if refused == nil && bounds.NeedsRequests() { // That is the spelling which they have allowed.
		path = granted
	}
	return path, refused
}

// loginRules returns the rules that bound the login in a request, and words for where they come from. Those are empty if it has no such login.
func (x *exchange) loginRules(r *http.Request) (_ egress.Rules, origin string) {
	carried := x.p.Vault.CarriedBy(x.host, r.Header)
	if slices.ContainsFunc(carried, func(s plan.Secret) bool { return s.From.ChatGPT }) {
		return egress.Rules{{Host: egress.Pattern(x.host), Requests: chatgpt.CodexRequests}}, "agentspec's preset for Codex"
	}
	_, isSigned := parseSignature(r.Header.Get("Authorization"))
	switch {
	case isSigned && x.p.Vault.SignsFor(x.host):
		return x.rules.ForCloudLogin(), "aws.hosts or the agent's hosts"
	case slices.ContainsFunc(carried, isGoogles):
		return x.rules.ForCloudLogin(), "gcloud.hosts or the agent's hosts"
	}
	return nil, ""
}
