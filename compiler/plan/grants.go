package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/text"
)

// A GrantKind is a class of access.
type GrantKind string

// The kinds of grant.
const (
	MountGrant   GrantKind = "mount"
	SecretGrant  GrantKind = "secret"
	EgressGrant  GrantKind = "egress"
	BuildGrant   GrantKind = "build"
	PortGrant    GrantKind = "port"
	HistoryGrant GrantKind = "history"
	ClusterGrant GrantKind = "cluster"
	WaiverGrant  GrantKind = "waiver"
)

// A Grant is access that needs the user's approval, in words.
type Grant struct {
	Kind  GrantKind  `json:"kind"`
	Text  string     `json:"text"`
	Field diag.Field `json:"-"`
}

// Grants lists all that p needs approved. realPath resolves a host path of the
// spec, so that a symlink that is pointed elsewhere is a new grant.
func (p *Plan) Grants(realPath func(string) string) []Grant {
	var grants []Grant
	for _, m := range p.Mounts {
		grants = append(grants, Grant{MountGrant, fmt.Sprintf("%s %q, at %q", m.Mode.Describe(), realPath(m.Source), m.Path), m.Field})
	}
	for _, phase := range []struct {
		only string
		Phase
	}{{"", Phase{Egress: p.Egress, Secrets: p.Secrets}}, {", in setup only", p.Setup}, {", only to install the agent", Phase{Egress: p.Agent.InstallEgress()}}, {", in prepare only", p.Prepare}} {
		for _, s := range phase.Secrets {
			if s.From.File != "" {
				s.From.File = realPath(s.From.File)
			}
			grants = append(grants, Grant{SecretGrant, fmt.Sprintf("%s, from %v: %s%s", s.Name, s.From, s.Use(), phase.only), s.Field})
		}
		for _, r := range phase.Egress {
			grants = append(grants, Grant{EgressGrant, GrantOf(r).Text + phase.only, r.Field})
		}
	}
	for _, port := range p.Ports {
		grants = append(grants, Grant{PortGrant, fmt.Sprintf("serve port %d to this machine", port), "ports"})
	}
	if b := p.Image.Build; b != nil {
		grants = append(grants, Grant{BuildGrant, b.String(), "image"})
	}
	if p.Workspace.History {
		grants = append(grants, Grant{HistoryGrant, "read every commit of the current branch", "workspace.history"})
	}
	for _, t := range slices.Sorted(maps.Keys(p.Overrides)) {
		for _, w := range p.Overrides[t].Waive {
			grants = append(grants, Grant{WaiverGrant, fmt.Sprintf("run on %s without %s being enforced", t, w), WaiverField(t)})
		}
	}
	return append(grants, p.Kubernetes.Grants()...)
}

// WaiverField returns where a spec lists the waivers of a target.
func WaiverField(t Target) diag.Field { return diag.Field("overrides").Key(string(t)).Key("waive") }

// GrantOf returns the grant for an egress rule.
func GrantOf(r egress.Rule) Grant {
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
		s += fmt.Sprintf(", sending at most %v", Bytes(r.MaxUpload))
	}
	return Grant{EgressGrant, s, r.Field}
}
