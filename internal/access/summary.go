// Package access compares what two specs let an agent do. Review and approval
// both use it, so that they cannot disagree.
//
// One table says of each part of a Plan whether it is a grant, how it is worded, how two values
// compare and what bounds it. Approval, review, policy and access.md all read that table.
//
// [Summarize] reduces a Plan to a value that can be stored, and [Compare] finds
// the differences in meaning. What it cannot prove narrower, it calls wider.
package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

// A Summary is all of a Plan that bears on access. The zero value grants nothing.
type Summary struct {
	Grants        []grant.Grant                      `json:"grants"` // in words; with none, there is nothing to approve
	Mounts        []plan.Mount                       `json:"mounts,omitempty"`
	Home          string                             `json:"home,omitempty"` // what "~" is in the sandbox; empty if that is not known
	Run           Scope                              `json:"run"`
	Setup         Scope                              `json:"setup,omitzero"`
	Prepare       Scope                              `json:"prepare,omitzero"`
	Install       Scope                              `json:"install,omitzero"` // the script that installs the agent
	Services      []Service                          `json:"services,omitempty"`
	Containers    *plan.Containers                   `json:"containers,omitempty"`
	Caches        []string                           `json:"caches,omitempty"`
	Ports         []uint16                           `json:"ports,omitempty"`
	Sudo          bool                               `json:"sudo,omitempty"`
	History       bool                               `json:"history,omitempty"`
	Branches      []string                           `json:"branches,omitempty"`
	Root          string                             `json:"root,omitempty"`
	Include       []string                           `json:"include,omitempty"`
	AgentSettings []plan.AgentSetting                `json:"agentSettings,omitempty"`
	Exclude       []string                           `json:"exclude,omitempty"`
	Limits        plan.Limits                        `json:"limits,omitzero"`
	Targets       []plan.Target                      `json:"targets,omitempty"`
	Waivers       map[plan.Target][]plan.Requirement `json:"waivers,omitempty"`
	Private       []plan.Private                     `json:"private,omitempty"`
	Settings      []Setting                          `json:"settings,omitempty"`

	// AgentKeys names those of the run's secrets that are the agent's own credentials, and brokered.
	// Other code in the sandbox could only do with them what the agent can, so they make no change of code wider.
	AgentKeys []string `json:"agentKeys,omitempty"`

	source *diag.Source // nil once stored
	agent  *plan.Agent  // nil once stored
}

// A Scope is the egress, secrets and repositories of one phase.
type Scope struct {
	Egress  egress.Rules   `json:"egress,omitempty"`
	Secrets []plan.Secret  `json:"secrets,omitempty"`
	Git     plan.GitGrants `json:"git,omitempty"`
}

// A Facts is what a Plan does not say of itself.
type Facts struct {
	// Path resolves a host path of the spec, so that a symlink that leads elsewhere is a change.
	Path func(string) string
	// Unpinned holds the presets whose hosts no lock names yet, by where the spec asks for them.
	Unpinned map[diag.Field]string
	// Submodules are those that hold a path of the spec, for a comparison that cannot look into them.
	Submodules []Submodule
	// Strict has the agent's own credentials count as any other secret does.
	Strict bool
}

// A Submodule is a repository within the spec's own, and the field of the spec that leads into it.
type Submodule struct {
	Path, Commit string
	Field        diag.Field
}

// Summarize returns the summary of p.
func Summarize(p *plan.Plan, facts Facts) Summary {
	s := Summary{
		Grants:   Grants(p, facts),
		Mounts:   slices.Clone(p.Mounts),
		Home:     knownHome(p),
		Caches:   p.Caches,
		Ports:    p.Ports,
		Private:  p.Private,
		Run:      scope(p.Egress, p.Secrets, facts),
		Setup:    scope(p.Setup.Egress, p.Setup.Secrets, facts),
		Prepare:  scope(p.Prepare.Egress, p.Prepare.Secrets, facts),
		Install:  scope(p.Agent.InstallEgress(), nil, facts),
		Services: summarizeServices(p, facts),
		Sudo:     p.Sudo,
		History:  p.Workspace.History,
		Branches: p.Workspace.Branches,
		Root:     p.Workspace.Root,
		Include:  p.Workspace.Include,
		Exclude:  p.Workspace.Exclude,
		Limits:   p.Limits,
		Targets:  p.Targets,
		Waivers:  map[plan.Target][]plan.Requirement{},
		Settings: settings(p, facts),
		source:   p.Source,
		agent:    p.Agent,
	}
	if !facts.Strict {
		s.AgentKeys = agentKeys(p)
	}
	s.AgentSettings = p.AgentSettings
	s.Run.Git = p.Git
	s.Prepare.Git = p.Prepare.Git
	s.Containers = p.Containers
	for i, m := range s.Mounts {
		s.Mounts[i].Source = facts.Path(m.Source)
	}
	if len(s.Grants) > 0 {
		s.Grants = append(s.Grants, worthSeeing(p)...)
	}
	for t, o := range p.Overrides {
		s.Waivers[t] = o.Waive
	}
	return s
}

// worthSeeing describes what needs no approval by itself, and what whoever approves the rest should know of.
func worthSeeing(p *plan.Plan) (list []grant.Grant) {
	for _, s := range p.Services {
		if s.Image.Build == nil { // A Dockerfile is a grant.
			list = append(list, grant.Grant{Kind: "service", Text: fmt.Sprintf("talk to %s, which runs %s", s.Name, s.Image.Ref), Field: s.Field})
		}
	}
	for i, dir := range p.Caches {
		list = append(list, grant.Grant{Kind: "cache", Text: fmt.Sprintf("keep %q between runs", dir), Field: diag.Field("caches").Index(i)})
	}
	return list
}

// agentKeys leaves out a secret that has a credential's name but is the spec's own, since that can be sent anywhere.
func agentKeys(p *plan.Plan) (names []string) {
	for _, s := range p.Secrets {
		top, _, _ := strings.Cut(string(s.Field), ".")
		ofAgent := top == "agent" || top == "agents" || top == "--agent"
		if p.Agent != nil && ofAgent && s.Broker != nil && slices.Contains(p.Agent.Credentials, s.Name) {
			names = append(names, s.Name)
		}
	}
	return names
}

func scope(rules egress.Rules, secrets []plan.Secret, facts Facts) Scope {
	s := Scope{Egress: slices.Clone(rules), Secrets: slices.Clone(secrets)}
	for i, secret := range s.Secrets {
		if secret.From.File != "" {
			s.Secrets[i].From.File = facts.Path(secret.From.File)
		}
	}
	return s
}

// Ungranted returns s without its grants: the same sandbox, as it could run with no approval.
func (s Summary) Ungranted() Summary {
	return Summary{
		Exclude: s.Exclude, Limits: s.Limits, Targets: s.Targets, Services: ungrantedServices(s.Services),
		Settings: slices.DeleteFunc(slices.Clone(s.Settings), func(v Setting) bool {
			return v.Kind == otherKind || v.Weight == Granting && (v.Kind != "image" || v.Values[0] != string(plan.HostImage))
		}),
	}
}

// With returns s with rules for the agent, each in place of any that egress.hosts has for the same pattern and that it covers.
func (s Summary) With(rules ...egress.Rule) Summary {
	for _, rule := range rules {
		s = s.withRule(rule)
	}
	return s
}

func (s Summary) withRule(rule egress.Rule) Summary {
	s.Run.Egress = slices.Clone(s.Run.Egress)
	s.Grants = slices.Clone(s.Grants)
	replaced := func(r egress.Rule) bool {
		return r.Preset == "" && r.Host == rule.Host && r.MaxUpload == rule.MaxUpload && rule.Covers(r)
	}
	if i := slices.IndexFunc(s.Run.Egress, replaced); i >= 0 {
		s.Grants = slices.DeleteFunc(s.Grants, func(g grant.Grant) bool { return g.Text == grant.OfRule(s.Run.Egress[i]).Text })
		s.Run.Egress = slices.Delete(s.Run.Egress, i, i+1)
	}
	s.Run.Egress = slices.Insert(s.Run.Egress, 0, rule)
	s.Grants = append(s.Grants, grant.OfRule(rule))
	return s
}

// WithPrivate returns s with the grant to fetch something with the user's login.
func (s Summary) WithPrivate(p plan.Private) Summary {
	s.Private = append(slices.Clone(s.Private), p)
	s.Grants = append(slices.Clone(s.Grants), grant.OfPrivate(p))
	return s
}

// hasSecrets reports whether there are any besides the agent's own keys.
func (s Summary) hasSecrets() bool {
	inService := slices.ContainsFunc(s.Services, func(service Service) bool { return service.Sandbox.hasSecrets() })
	inRun := slices.ContainsFunc(s.Run.Secrets, func(secret plan.Secret) bool { return !slices.Contains(s.AgentKeys, secret.Name) })
	return inRun || inService || len(s.Prepare.Secrets)+len(s.Run.Git)+len(s.Prepare.Git) > 0
}
