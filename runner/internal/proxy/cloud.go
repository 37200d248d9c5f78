package proxy

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
)

func isClouds(r egress.Rule) bool {
	return strings.HasPrefix(r.Preset, egress.CloudPreset) && !isServed(r)
}

// keepRulesFor drops the rules of aws and gcloud unless a request has that cloud's login and no other credential.
// Anyone can have an account there, and would get what the sandbox sends with their key or with none.
func (x *exchange) keepRulesFor(r *http.Request) *refusal {
	if !slices.ContainsFunc(x.rules, isClouds) {
		return nil
	}
	rule := x.rules[slices.IndexFunc(x.rules, isClouds)].Name()
	kept := slices.DeleteFunc(slices.Clone(x.rules), func(rule egress.Rule) bool { return isClouds(rule) && !x.hasLoginFor(rule, r) })
	path, _ := egress.CleanPath(rawPath(r)) // A faulty one matches no request.
	if len(kept) == 0 || len(kept) < len(x.rules) && len(kept.ForRequest(r.Method, path)) == 0 && !kept.JudgesGraphQL(r.Method, path) {
		const reason = " allows only requests with the login that the sandbox was given, and no presigned URL"
		return &refusal{rule: rule, reason: rule + reason, specific: true}
	}
	x.allow(kept)
	return nil
}

func (x *exchange) hasLoginFor(rule egress.Rule, r *http.Request) bool {
	if len(r.Header["Authorization"]) != 1 {
		return false
	}
	if isPresigned(r.URL.RawQuery) {
		return false
	}
	if rule.Preset == egress.CloudPreset+string(plan.AWS) {
		_, isDummy := parseSignature(r.Header.Get("Authorization"))
		return isDummy
	}
	carried := x.p.Vault.CarriedBy(x.host, http.Header{"Authorization": r.Header["Authorization"]})
	return slices.ContainsFunc(carried, isGoogles) && x.p.foreignCredential(r) == ""
}

func isGoogles(s plan.Secret) bool { return s.Cloud == plan.Google }

// signerParameters name the key of a presigned URL, in each cloud's two versions, as [squeezed] spells them.
var signerParameters = []string{"xamzcredential", "awsaccesskeyid", "xgoogcredential", "googleaccessid"}

func isPresigned(query string) bool {
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		if slices.Contains(signerParameters, squeezed(unescaped(name))) {
			return true
		}
	}
	return false
}

// answerGoogleToken gives an SDK the placeholder for the token that it asks for. The request goes nowhere.
func (x *exchange) answerGoogleToken(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // A client that has gone needs no answer.
		AccessToken string `json:"access_token"`
		TokenType   string `json:"token_type"`
		ExpiresIn   int    `json:"expires_in"`
	}{x.p.Vault.GooglePlaceholder(), "Bearer", 3600})
	x.forget()
}
