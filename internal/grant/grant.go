// Package grant lists what of a Plan needs the user's approval, and words it.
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
	"github.com/agentspec/agentspec/internal/text"
)

// A Grant is access that needs the user's approval, in words.
type Grant struct {
	Kind  string     `json:"kind"`
	Text  string     `json:"text"`
	Field diag.Field `json:"-"`
}

// A Scope is a part of a run with egress and secrets of its own.
type Scope struct {
	Field   diag.Field // that holds them in a spec; empty for the agent's
	Egress  egress.Rules
	Secrets []plan.Secret

	only string // ends the text of its grants
}

// Scopes returns all that p has.
func Scopes(p *plan.Plan) []Scope {
	return []Scope{
		{"", p.Egress, p.Secrets, ""},
		{"setup", p.Setup.Egress, p.Setup.Secrets, ", in setup only"},
		{"agent.install", p.Agent.InstallEgress(), nil, ", only to install the agent"},
		{"prepare", p.Prepare.Egress, p.Prepare.Secrets, ", in prepare only"},
	}
}

// List returns all that p needs approved. realPath resolves a host path of the
// spec, so that a symlink that is pointed elsewhere is a new grant.
func List(p *plan.Plan, realPath func(string) string) []Grant {
	var grants []Grant
	for _, m := range p.Mounts {
		grants = append(grants, Grant{"mount", fmt.Sprintf("%s %q, at %q", Verb(m.Mode), realPath(m.Source), m.Path), m.Field})
	}
	for _, scope := range Scopes(p) {
		for _, s := range scope.Secrets {
			if s.From.File != "" {
				s.From.File = realPath(s.From.File)
			}
			grants = append(grants, Grant{"secret", fmt.Sprintf("%s, from %v: %s%s", s.Name, s.From, use(s), scope.only), s.Field})
		}
		for _, r := range scope.Egress {
			g := OfRule(r)
			g.Text += scope.only
			grants = append(grants, g)
		}
	}
	for _, port := range p.Ports {
		grants = append(grants, Grant{"port", fmt.Sprintf("serve port %d to this machine", port), "ports"})
	}
	if b := p.Image.Build; b != nil {
		grants = append(grants, Grant{"build", build(*b), "image"})
	}
	if p.Workspace.History {
		grants = append(grants, Grant{"history", "read every commit of the current branch", "workspace.history"})
	}
	for _, t := range slices.Sorted(maps.Keys(p.Overrides)) {
		for _, w := range p.Overrides[t].Waive {
			grants = append(grants, Grant{"waiver", fmt.Sprintf("run on %s without %s being enforced", t, w), WaiverField(t)})
		}
	}
	return append(grants, OfCluster(p.Kubernetes)...)
}

// Any reports whether p needs approval.
func Any(p *plan.Plan) bool { return len(List(p, func(path string) string { return path })) > 0 }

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
	return Grant{"egress", s, r.Field}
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
func use(s plan.Secret) string {
	var ways []string
	for _, host := range s.Broker {
		ways = append(ways, string(host))
	}
	if len(ways) > 0 {
		return "have it sent to " + strings.Join(ways, ", ") + " without seeing it"
	}
	if s.Env {
		ways = append(ways, "a variable")
	}
	if s.File != "" {
		ways = append(ways, fmt.Sprintf("the file %q", s.File))
	}
	return "read its value in " + strings.Join(ways, " and ")
}

func build(b plan.Recipe) string {
	s := fmt.Sprintf("build %q from %q", b.Dockerfile, b.Context)
	if b.Target != "" {
		s += ", stage " + b.Target
	}
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		s += fmt.Sprintf(", %s=%q", name, b.Args[name])
	}
	return s + ", outside the sandbox and its egress rules"
}
