// Package grant describes access that needs the user's approval. The table in package access says what of a Plan does.
package grant

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Grant is access that needs the user's approval, in words.
type Grant struct {
	Kind  string     `json:"kind"`
	Text  string     `json:"text"`
	Field diag.Field `json:"-"`
	Part  Part       `json:"-"`

	scope diag.Field // as in [Scope]
}

// A Scope is a part of a run with egress and secrets of its own.
type Scope struct {
	Field   diag.Field // the field that holds them in a spec; empty for the agent's scope
	Egress  egress.Rules
	Secrets []plan.Secret

	agent *plan.Agent
	only  string // ends the text of its grants
}

// RunScope returns the scope of the agent.
func RunScope(p *plan.Plan) Scope { return Scope{Egress: p.Egress, Secrets: p.Secrets, agent: p.Agent} }

// SetupScope returns the scope of setup.
func SetupScope(p *plan.Plan) Scope {
	return Scope{Field: "setup", Egress: p.Setup.Egress, only: ", in setup only"}
}

// InstallScope returns the scope of the script that installs the agent.
func InstallScope(p *plan.Plan) Scope {
	return Scope{Field: "agent.install", Egress: p.Agent.InstallEgress(), only: ", only to install the agent"}
}

// PrepareScope returns the scope of prepare.
func PrepareScope(p *plan.Plan) Scope {
	return Scope{Field: "prepare", Egress: p.Prepare.Egress, Secrets: p.Prepare.Secrets, only: ", in prepare only"}
}

// ServiceScope returns the scope of a service.
func ServiceScope(s plan.Service) Scope {
	return Scope{Field: s.Field, Egress: s.Egress, Secrets: s.Secrets, only: InService(s.Name)}
}

// ContainerScope returns the scope of each container.
func ContainerScope(p *plan.Plan) Scope {
	scope := Scope{Field: "containers", only: ", in containers, which the agent controls"}
	if p.Containers != nil {
		scope.Egress = p.Containers.Egress
	}
	return scope
}

// InService ends the text of a service's grant. It says why the grant is the agent's too.
func InService(name string) string { return ", in service " + name + ", which the agent can reach" }

// Scopes returns every scope of p.
func Scopes(p *plan.Plan) []Scope {
	scopes := []Scope{RunScope(p), SetupScope(p), InstallScope(p), PrepareScope(p), ContainerScope(p)}
	for _, s := range p.Services {
		scopes = append(scopes, ServiceScope(s))
	}
	return scopes
}

// OfScope returns the grants for the secrets and rules of a scope. realPath resolves a host
// path of the spec, so that a symlink that is pointed elsewhere is a new grant.
func OfScope(scope Scope, realPath func(string) string) (grants []Grant) {
	for _, s := range scope.Secrets {
		if s.From.File != "" {
			s.From.File = realPath(s.From.File)
		}
		description := fmt.Sprintf("%s, from %v: %s%s", s.Name, s.From, use(s, scope.Egress), scope.only)
		grants = append(grants, Grant{Kind: "secret", Text: description, Field: s.Field, Part: PartOfSecret(s, scope.agent, scope.Egress)})
	}
	for _, r := range scope.Egress {
		g := OfRule(r)
		g.Text += scope.only
		g.Part = PartOfRule(r, scope.agent)
		g.scope = scope.Field
		grants = append(grants, g)
	}
	return grants
}

// OfPrivate returns the grant for a fetch with one of the user's logins.
func OfPrivate(p plan.Private) Grant {
	if p.Registry == plan.NPMRegistry {
		return Grant{Kind: "login", Text: fmt.Sprintf("read the package %s, fetched with your npm login", p.Name), Field: p.Field}
	}
	return Grant{Kind: "login", Text: fmt.Sprintf("read %s, fetched with your login to that registry", p.Name), Field: p.Field}
}

// WaiverField returns where a spec lists the waivers of a target.
func WaiverField(t plan.Target) diag.Field {
	return diag.Field("overrides").Key(string(t)).Key("waive")
}

// Verb says what a sandbox may do with a mount of this mode.
func Verb(m plan.Mode) string {
	switch m {
	case plan.ReadWrite:
		return "read and write"
	case plan.Copy:
		return "work on a copy of"
	}
	return "read"
}

// OfRule returns the grant for an egress rule.
func OfRule(r egress.Rule) Grant {
	s := fmt.Sprintf("reach %s on port %s", r.Host, r.PortList())
	if r.Host == egress.Any {
		s = "reach any public address on port " + r.PortList()
	}
	if r.Address.IsValid() {
		s += fmt.Sprintf(", at %v", r.Address)
	} else if r.Private {
		s += ", even at a private address"
	}
	if !r.Open() {
		s += ", for " + text.Join(r.Requests, "and")
	}
	if r.MaxUpload > 0 {
		s += fmt.Sprintf(", sending at most %v", plan.Bytes(r.MaxUpload))
	}
	return Grant{Kind: "egress", Text: s, Field: r.Field}
}

// OfCluster lists what k needs approved: it has the user's logins used on a registry and in a cluster.
func OfCluster(k plan.Kubernetes) []Grant {
	if k.Registry == "" {
		return nil
	}
	s := fmt.Sprintf("push the image to %s, and run it in namespace %s with runtime class %s",
		k.Registry, cmp.Or(k.Namespace, "(the context's)"), cmp.Or(k.RuntimeClass, "(the default)"))
	if k.PullSecret != "" {
		s += ", pulled with the Secret " + k.PullSecret
	}
	for _, label := range slices.Sorted(maps.Keys(k.NodeSelector)) {
		s += fmt.Sprintf(", on nodes with %s=%s", label, k.NodeSelector[label])
	}
	return []Grant{{Kind: "cluster", Text: s, Field: "kubernetes"}}
}

// use says what the sandbox may do with s.
func use(s plan.Secret, rules egress.Rules) string {
	var ways []string
	for _, host := range s.Broker {
		ways = append(ways, string(host))
	}
	if len(ways) > 0 {
		sent := "have it sent to " + strings.Join(ways, ", ") + " without seeing it"
		if s.Cloud == plan.AWS {
			sent = fmt.Sprintf("have requests signed for %s in %s, without seeing the keys", text.Join(s.Services, "and"), text.Join(s.Regions, "and"))
		}
		if places := InClear(s, rules); len(places) > 0 {
			sent += " (in clear to " + text.Join(places, "and") + ", " + UnlessTLSOnly + ")"
		}
		return sent
	}
	if s.Env {
		ways = append(ways, "a variable")
	}
	if s.File != "" {
		ways = append(ways, fmt.Sprintf("the file %q", s.File))
	}
	return "read its value in " + strings.Join(ways, " and ")
}

// OfBuild returns the grant for a Dockerfile.
func OfBuild(b plan.Recipe) Grant {
	s := fmt.Sprintf("build %q from %q", b.Dockerfile, b.Context)
	if b.Target != "" {
		s += ", stage " + b.Target
	}
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		s += fmt.Sprintf(", %s=%q", name, b.Args[name])
	}
	return Grant{Kind: "build", Text: s + ", outside the sandbox and its egress rules", Field: "image"}
}
