package access

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

// A Danger is grants that are each harmless, and together let data out.
type Danger struct {
	Text Phrase `json:"text"`
	Place
}

// A stage is a sandbox, or a phase of the agent's, with all that it can read and send.
type stage struct {
	during Phrase
	Scope
	mounts   []plan.Mount
	through  egress.Rules // the rules of the sandboxes that it can talk to
	included []string
}

func (s Summary) stages() []stage {
	var ofServices egress.Rules
	for _, service := range s.Services {
		ofServices = append(ofServices, service.Sandbox.Run.Egress...)
	}
	ofContainers := s.containerEgress()
	stages := []stage{
		{Phrase{}, s.Run, s.Mounts, slices.Concat(ofServices, ofContainers), s.Include},
		{plain("in containers, "), Scope{Egress: ofContainers}, nil, nil, nil},
		{plain("in setup, "), s.Setup, nil, nil, nil},
		{plain("while the agent is installed, "), s.Install, nil, nil, nil},
		{plain("in prepare, "), s.Prepare, s.Mounts, ofServices, s.Include},
	}
	for _, service := range s.Services {
		own := service.Sandbox
		through := slices.Concat(s.Run.Egress, ofServices, ofContainers)
		stages = append(stages, stage{Say("in service %s, ", service.Name), own.Run, own.Mounts, through, nil})
	}
	return stages
}

// Dangers returns the dangerous combinations of the summary's grants.
func (s Summary) Dangers() (dangers []Danger) {
	for _, phase := range s.stages() {
		add := func(f diag.Field, text ...Phrase) {
			dangers = append(dangers, Danger{phase.during.then(text...), PlaceOf(s.source, f)})
		}
		if sinks := s.uploadSinks(slices.Concat(phase.Egress, phase.through)); len(sinks) > 0 {
			const named = 3
			to := plain(", and upload it to ").then(list(sinks[:min(len(sinks), named)]))
			if len(sinks) > named {
				to = to.then(plain(", among others"))
			}
			for _, secret := range phase.Secrets {
				if secret.Broker == nil {
					add(secret.Field, Say("the sandbox can read the real value of %s", secret.Name), to)
				}
			}
			for _, m := range phase.mounts {
				add(m.Field, Say("the sandbox can read the host's %s", m.Source), to)
			}
			for i, name := range phase.included {
				add(includeField.Index(i), Say("the sandbox can read the ignored %s", name), to)
			}
		}
		for _, r := range phase.Egress {
			if r.Host == egress.Any {
				add(r.Field, Say("%s is every public host, so anyone can receive what the sandbox sends", r.Host))
			} else if isSharedWildcard(r.Host) {
				add(r.Field, Say("anyone can get a name under %s, and so receive what the sandbox sends", r.Host))
			}
		}
		for _, g := range phase.Git {
			if len(g.Push) > 0 {
				add(g.Field.Key("push"), plain("what the sandbox pushes to "), list(g.Push), Say(" of %s", g.Repositories),
					plain(" is not seen by apply or its marks, and the repository's CI may run it"))
			}
		}
		for _, secret := range phase.Secrets {
			if places := grant.InClear(secret, phase.Egress); len(places) > 0 {
				add(secret.Field, Say("the sandbox can have %s sent in clear to ", secret.Name),
					list(places), plain(", "+grant.UnlessTLSOnly))
			}
			for _, host := range secret.Broker {
				if isSharedWildcard(host) && secret.Cloud != plan.AWS { // Its keys are never sent.
					add(secret.Field,
						Say("anyone can get a name under %s, and so receive the real value of %s", string(host), secret.Name))
				}
			}
		}
	}
	return dangers
}

// uploadSinks returns the hosts that take a request's body. The few POSTs of a preset only fetch
// or ask a model, unless the spec itself has added them to its agent.
func (s Summary) uploadSinks(rules egress.Rules) (hosts []egress.Pattern) {
	for _, r := range rules {
		own := r.Preset == "" || s.has(r.Field)
		if r.Open() || own && slices.ContainsFunc(r.Requests, mayHaveBody) {
			hosts = append(hosts, r.Host)
		}
	}
	return missing(hosts, nil)
}

func mayHaveBody(q egress.Request) bool {
	if _, operation := q.Split(); operation == egress.Query {
		return false
	}
	method, _, _ := strings.Cut(string(q), " ")
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

// sharedDomains give names to their customers, mostly some levels down, where the public suffix list does not show it.
var sharedDomains = []string{
	"amazonaws.com", "on.aws", "azure.com", "windows.net", "core.windows.net", "googleusercontent.com",
	"aliyuncs.com", "oraclecloud.com", "cloudflarestorage.com", "backblazeb2.com",
	"sharepoint.com", "atlassian.net", "slack.com", "jfrog.io", "sentry.io",
}

// isSharedWildcard reports whether p is a wildcard below which a stranger can get a name.
func isSharedWildcard(p egress.Pattern) bool {
	domain, wild := strings.CutPrefix(string(p), "*.")
	suffix, _ := publicsuffix.PublicSuffix("any." + domain)
	return wild && (len(suffix) >= len(domain) || slices.Contains(sharedDomains, domain))
}
