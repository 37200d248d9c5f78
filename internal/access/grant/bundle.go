package grant

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Bundle is a preset or a built-in agent: one word of a spec that brings several grants. People are shown it as one line.
// What a spec itself adds to an agent is never part of it, so no such line hides a spec's own words.
type Bundle struct {
	Kind BundleKind
	Name string
}

// A BundleKind is the word that comes before a bundle's name.
type BundleKind string

// The kinds of bundles.
const (
	Preset BundleKind = "preset"
	Agent  BundleKind = "agent"
)

// A Part is what one grant adds to its bundle's line. It is zero for a grant that is in no bundle.
type Part struct {
	Bundle
	Host, Secret string
	Private      bool // Host may be at a private address.
}

// PartOfRule returns the part that a rule is. agent may be nil.
func PartOfRule(r egress.Rule, agent *plan.Agent) Part {
	part := Part{Host: string(r.Host), Private: r.Private}
	if !slices.Equal(r.Ports, []uint16{egress.HTTPSPort}) {
		part.Host += ":" + strings.ReplaceAll(r.PortList(), " ", "")
	}
	if isMirror := r.Private || r.Address.IsValid(); isMirror && !r.Open() { // A mirror may be one path of a larger server.
		_, path, _ := strings.Cut(string(r.Requests[0]), " ")
		part.Host += strings.TrimSuffix(path, "/**")
	}
	if r.Address.IsValid() {
		part.Host += fmt.Sprintf(" (at %v)", r.Address)
	}
	switch {
	case agent != nil && slices.Contains(agent.BuiltIn, r.Field):
		part.Bundle = Bundle{Agent, agent.Name}
	case r.Preset != "" && !strings.Contains(r.Preset, " "):
		part.Bundle = Bundle{Preset, r.Preset}
	default:
		return Part{}
	}
	return part
}

// PartOfSecret returns the part that a secret is. agent may be nil.
func PartOfSecret(s plan.Secret, agent *plan.Agent, rules egress.Rules) Part {
	if agent == nil || !slices.Contains(agent.BuiltIn, s.Field) || len(InClear(s, rules)) > 0 {
		return Part{}
	}
	return Part{Bundle: Bundle{Agent, agent.Name}, Secret: s.Name}
}

// Contents are the hosts and secrets of some parts, each once.
type Contents struct {
	Hosts, Secrets []string
	Private        bool
}

// Add notes a part.
func (c *Contents) Add(p Part) {
	if p.Host != "" && !slices.Contains(c.Hosts, p.Host) {
		c.Hosts = append(c.Hosts, p.Host)
	}
	if p.Secret != "" && !slices.Contains(c.Secrets, p.Secret) {
		c.Secrets = append(c.Secrets, p.Secret)
	}
	c.Private = c.Private || p.Private
}

// Verb says what a bundle of this kind does with its hosts.
func (k BundleKind) Verb() string {
	if k == Preset {
		return "download from"
	}
	return "reach"
}

// A Line is a grant as it is shown. That of a bundle has the bundle's grants as its details.
type Line struct {
	Grant
	Details []Grant
}

// Fold returns one line for each bundle among the grants, and one for each other grant.
func Fold(grants []Grant) (lines []Line) {
	at := map[Bundle]int{}
	for _, g := range grants {
		if g.Part == (Part{}) {
			lines = append(lines, Line{Grant: g})
			continue
		}
		i, begun := at[g.Part.Bundle]
		if !begun {
			i = len(lines)
			at[g.Part.Bundle] = i
			lines = append(lines, Line{Grant: Grant{Kind: string(g.Part.Kind), Field: g.Field}})
		}
		lines[i].Details = append(lines[i].Details, g)
	}
	for bundle, i := range at {
		lines[i].Text = describe(bundle, lines[i].Details)
	}
	return lines
}

func describe(b Bundle, grants []Grant) string {
	var contents Contents
	var scopes []string
	for _, g := range grants {
		contents.Add(g.Part)
		if name := scopeName(g.scope); !slices.Contains(scopes, name) {
			scopes = append(scopes, name)
		}
	}
	var does []string
	if len(contents.Hosts) > 0 {
		does = append(does, b.Kind.Verb()+" "+text.Join(contents.Hosts, "and"))
	}
	if contents.Private {
		does = append(does, "even at a private address")
	}
	if len(contents.Secrets) > 0 {
		does = append(does, "use "+text.Join(contents.Secrets, "or")+" without seeing it")
	}
	switch {
	case len(scopes) > 1:
		does = append(does, "in "+text.Join(scopes, "and"))
	case grants[0].scope != "":
		does = append(does, "in "+scopes[0]+" only")
	}
	return b.Name + ": " + strings.Join(does, ", ")
}

func scopeName(f diag.Field) string {
	if f == "" {
		return "the run"
	}
	return string(f)
}
