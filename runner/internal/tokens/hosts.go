package tokens

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// vendors are the hosts that serve models, whatever the spec's agent is.
var vendors = []egress.Pattern{
	"api.anthropic.com", "api.openai.com", "*.api.openai.com", "*.openai.azure.com", "openrouter.ai", "*.githubcopilot.com",
	"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "aiplatform.googleapis.com",
}

// callPaths end the paths that call a model on any host, in lower case.
var callPaths = []string{
	"/v1/messages", "/v1/responses", "/v1/responses/compact", "/codex/responses", "/chat/completions", "/v1/completions",
	":generatecontent", ":streamgeneratecontent", ":rawpredict", ":streamrawpredict",
}

// freePaths end the paths of a model's host that take a body and call no model.
var freePaths = []string{"/messages/count_tokens", "/responses/input_tokens", ":counttokens", "/count-tokens", "/count-tokens:rawpredict", "/models/session", "/models/session/intent"}

// Models says which traffic goes to a model.
type Models struct{ agent egress.Rules }

// ModelsOf returns the Models of a run whose agent's sandbox has these rules.
func ModelsOf(rules egress.Rules) Models {
	isOthers := func(r egress.Rule) bool { return !strings.HasPrefix(r.Preset, egress.AgentPreset) || onlyReads(r) }
	return Models{agent: slices.DeleteFunc(slices.Clone(rules), isOthers)}
}

// onlyReads reports whether a rule allows only requests that send nothing, such as for the details of an account.
func onlyReads(r egress.Rule) bool {
	return !r.Open() && !slices.ContainsFunc(r.Requests, func(q egress.Request) bool {
		method, _, _ := strings.Cut(string(q), " ")
		return method != http.MethodGet && method != http.MethodHead
	})
}

// HasHost reports whether a host serves models: it is one of the agent's, or a well-known vendor's.
func (m Models) HasHost(host egress.Host) bool {
	name := string(host)
	isRegional := strings.HasSuffix(name, "-aiplatform.googleapis.com") ||
		strings.HasPrefix(name, "bedrock-runtime.") && strings.HasSuffix(name, ".amazonaws.com")
	return isRegional || len(m.agent.ForHost(host)) > 0 || slices.ContainsFunc(vendors, func(p egress.Pattern) bool { return p.Matches(host) })
}

// IsCall reports whether a request may call a model. sends says that it has a body, or opens a WebSocket.
// On a model's host, all that is sent counts unless it is known to be free.
func (m Models) IsCall(host egress.Host, escapedPath string, sends bool) bool {
	plain := plainPath(escapedPath)
	endsPath := func(end string) bool { return strings.HasSuffix(plain, end) }
	// A path that servers may read in several ways is never taken to be free.
	if plain == strings.ToLower(escapedPath) && slices.ContainsFunc(freePaths, endsPath) {
		return false
	}
	return slices.ContainsFunc(callPaths, endsPath) || sends && m.HasHost(host)
}

// IsResponses reports whether a WebSocket at a path is one that a [Socket] can count.
func IsResponses(escapedPath string) bool {
	return strings.HasSuffix(plainPath(escapedPath), "/responses")
}

// plainPath spells a path as the most lenient of servers would read it.
func plainPath(escaped string) string {
	plain, err := url.PathUnescape(escaped)
	if err != nil {
		plain = escaped
	}
	segments := strings.Split(strings.ReplaceAll(plain, `\`, "/"), "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.ToLower(path.Clean(strings.Join(segments, "/")))
}
