package proxy

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// An agent's vendor serves anyone who has a key. With a stranger's key, the sandbox could put the user's files
// into that stranger's account. So on an agent's hosts, each credential must be one that this run was given.

// The places in which vendors take a credential, as [squeezed] spells them.
var (
	keyHeaders    = []string{"xapikey", "apikey", "xgoogapikey", "xgoogiamauthorizationtoken", "xauthtoken", "xaccesstoken"}
	keyParameters = []string{
		"key", "apikey", "xapikey", "xgoogapikey", "token", "accesstoken", "oauthtoken", "bearertoken", "authorization", "clientsecret",
		"httpheaders", // Google's APIs take whole headers in $httpHeaders
	}
)

// keyProtocol starts the WebSocket subprotocol in which OpenAI takes a key from a browser.
const keyProtocol = "openai-insecure-api-key."

// maxUserName is the length up to which the other half of a Basic login is too short to be a vendor's key.
const maxUserName = 32

// squeezed returns only the letters and digits of a name, in lower case. Servers take "_" or "." for "-", and "$key" for "key".
func squeezed(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(name))
}

// agentRule returns the name of the agent's rule for the exchange's host, if only the run's own credentials may go there.
// A host that the agent may send anything to, and that gets no secret, stays a blind tunnel.
func (x *exchange) agentRule() (name string, found bool) {
	if !x.p.GuardAgentHosts {
		return "", false
	}
	for _, r := range x.p.Rules.ForHost(x.host) {
		if strings.HasPrefix(r.Preset, egress.AgentPreset) && (!r.Open() || x.p.Vault.Brokers(x.host)) {
			return r.Name(), true
		}
	}
	return "", false
}

// judgeCredentials refuses a request to an agent's host that has a credential which the run was not given.
func (x *exchange) judgeCredentials(r *http.Request) *refusal {
	rule, guarded := x.agentRule()
	if !guarded {
		return nil
	}
	place := x.p.foreignCredential(r)
	if place == "" {
		return nil
	}
	const reason = "its %s holds a credential that is not this run's, and an agent's hosts take only the spec's secrets"
	return &refusal{rule: rule, reason: fmt.Sprintf(reason, place)}
}

// foreignCredential says where a request has a credential that is not the run's, or returns "".
func (p *Proxy) foreignCredential(r *http.Request) string {
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			if !p.isOwnHeader(squeezed(name), value) {
				return fmt.Sprintf("header %.100s", name)
			}
		}
	}
	// url.ParseQuery would drop a pair with a semicolon or a bad escape, which a server may still read.
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		name = squeezed(unescaped(name))
		if slices.Contains(keyParameters, name) && !p.isOwn(unescaped(value)) {
			return "query parameter " + name
		}
	}
	return ""
}

var escape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// unescaped decodes each valid escape, and keeps all else.
func unescaped(s string) string {
	return escape.ReplaceAllStringFunc(s, func(code string) string {
		decoded, _ := url.PathUnescape(code)
		return decoded
	})
}

// isOwn reports whether text is empty or is a credential that the run was given.
func (p *Proxy) isOwn(text string) bool {
	return text == "" || p.Vault.Issued(text)
}

func (p *Proxy) isOwnHeader(squeezedName, value string) bool {
	switch squeezedName {
	case "authorization":
		return p.isOwnAuthorization(value)
	case "cookie":
		// Any cookie may be a session. The sandbox is given none by these hosts, so it has no reason to send one.
		for cookie := range strings.SplitSeq(value, ";") {
			content := cookie[strings.Index(cookie, "=")+1:] // all of it, if it has no name
			if !p.isOwn(content) {
				return false
			}
		}
	case "secwebsocketprotocol":
		for protocol := range strings.SplitSeq(value, ",") {
			_, key, _ := strings.Cut(protocol, keyProtocol)
			if !p.isOwn(strings.TrimSpace(key)) {
				return false
			}
		}
	}
	return !slices.Contains(keyHeaders, squeezedName) || p.isOwn(value)
}

var authorization = regexp.MustCompile(`^([A-Za-z-]{1,16})(?: +(.*))?$`)

func (p *Proxy) isOwnAuthorization(value string) bool {
	if _, isDummy := parseSignature(value); isDummy || p.isOwn(value) {
		return true
	}
	m := authorization.FindStringSubmatch(value)
	if m == nil {
		return false
	}
	scheme := m[1]
	credential := m[2]
	if !strings.EqualFold(scheme, "Basic") {
		return p.isOwn(credential)
	}
	login, err := base64.StdEncoding.DecodeString(credential)
	if err != nil {
		return false
	}
	// Some servers take the key as the user, and some as the password.
	user, password, _ := strings.Cut(string(login), ":")
	isKeyWithName := func(key, name string) bool { return key != "" && p.isOwn(key) && len(name) <= maxUserName }
	return isKeyWithName(user, password) || isKeyWithName(password, user)
}
