package spec

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A Personal is what one user adds to a spec.
type Personal struct {
	Config Config
	Agent  string // in place of the spec's agent or command; empty to keep that

	// HasChatGPT says that the user has signed in to that, and has no key for OpenAI's API in their variables.
	HasChatGPT bool
}

// A Pinner pins what a user's additions bring into a spec.
type Pinner interface {
	FollowMirrors(context.Context, []Unmirrored) error
	PinAgent(context.Context) error
}

// Copy returns s with a Plan of its own, to which [Spec.Add] can add. s must have been
// pinned, unless only its grants matter and it follows no mirror.
func (s *Spec) Copy() *Spec {
	p := *s.Plan
	p.Env = merged(p.Env, nil)
	p.PresetEnv = merged(p.PresetEnv, nil)
	p.Mounts = slices.Clone(p.Mounts)
	p.Egress = slices.Clone(p.Egress)
	p.Secrets = slices.Clone(p.Secrets)
	p.Git = slices.Clone(p.Git)
	out := *s
	out.Plan = &p
	out.mirrored = nil
	return &out
}

// Add gives s the user's own grants and agent. Mistakes are an error of type [diag.List].
func (s *Spec) Add(ctx context.Context, user Personal, pinner Pinner) error {
	p := s.Plan
	s.bindings = user.Config.Secrets
	p.Source = withConfig(p.Source, user.Config.src)
	m := merger{checker: checker{src: p.Source}, spec: s, config: user.Config, pinner: pinner}
	own := m.dropAgent()
	for _, f := range user.Config.grantsFor(s.Workspace) {
		if err := m.grants(ctx, f, user.Config.grants[f]); err != nil {
			return err
		}
	}
	if own != nil || user.Agent != "" {
		if err := m.useAgent(ctx, own, user); err != nil {
			return err
		}
	}
	SortMounts(p.Mounts)
	sortRules(p.Egress)
	sortSecrets(p.Secrets)
	sortGit(p.Git)
	m.diags = slices.Concat(m.diags, shadowedHosts(p), dockerClashes(p))
	return append(m.diags, unreachableBrokers(p.Source, p.Secrets, p.Egress)...).Sorted().Err()
}

// Source returns where a secret of the Plan comes from, and whether that is because config.cue binds its name.
func (s *Spec) Source(secret plan.Secret) (source plan.SecretSource, bound bool) {
	if source, ok := s.bindings[secret.Name]; ok {
		return source, true
	}
	return secret.From, false
}

// withConfig returns a copy of a spec's source that also has the places of config.cue, if there is one.
func withConfig(spec, config *diag.Source) *diag.Source {
	if config == nil {
		return spec
	}
	both := &diag.Source{File: spec.File, Lines: spec.Lines, Places: maps.Clone(config.Places)}
	// This is the one field that both kinds of file have.
	maps.DeleteFunc(both.Places, func(f diag.Field, _ diag.Place) bool { return strings.HasPrefix(string(f), "secrets") })
	maps.Copy(both.Places, spec.Places)
	return both
}

// A merger adds to the Plan of a spec.
type merger struct {
	checker
	spec   *Spec
	config Config
	pinner Pinner
}

// dropAgent takes the spec's agent out of the Plan, with its grants, and returns it.
func (m *merger) dropAgent() (was *plan.Agent) {
	p := m.spec.Plan
	prefix := string(agentField) + "."
	p.Egress = slices.DeleteFunc(p.Egress, func(r egress.Rule) bool { return strings.HasPrefix(string(r.Field), prefix) })
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s plan.Secret) bool { return strings.HasPrefix(string(s.Field), prefix) })
	was = p.Agent
	p.Agent = nil
	return was
}

// grants adds one block of config.cue's grants to the Plan. A mount, a secret or a variable replaces one of the same name.
func (m *merger) grants(ctx context.Context, f diag.Field, in grantFields) error {
	p := m.spec.Plan
	m.env(f.Key("env"), in.Env)
	for name, value := range in.Env {
		m.setVariable(name, value)
	}
	m.addMounts(f.Key("mounts"), in.Mounts)
	var rules egress.Rules
	m.egress(scope{base: f, rules: &rules, env: p.PresetEnv}, in.Egress)
	if err := m.followMirrors(ctx); err != nil {
		return err
	}
	p.Egress = append(p.Egress, rules...)
	p.Git = append(p.Git, m.git(f.Key("git"), in.Git)...)
	m.clouds(scope{f, &p.Egress, &p.Secrets, p.PresetEnv}, in.loginFields)
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s plan.Secret) bool {
		_, replaced := in.Secrets[s.Name]
		return replaced
	})
	// Whether a brokered host can be reached is judged once the agent's rules are there too.
	m.secrets(p, scope{base: f, rules: &egress.Rules{{Host: egress.Any}}, secrets: &p.Secrets}, in.Secrets)
	return nil
}

func (m *merger) setVariable(name, value string) {
	p := m.spec.Plan
	p.Env[name] = value
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s plan.Secret) bool { return s.Name == name })
}

func (m *merger) addMounts(f diag.Field, fields map[string]mountFields) {
	p := m.spec.Plan
	for _, mount := range m.mounts(f, fields) {
		overlaps := func(other string) bool { return fsutil.Overlap(other, mount.Path) }
		overlapsSecret := func(s plan.Secret) bool { return s.InFile() && overlaps(s.File) }
		if slices.ContainsFunc(p.Caches, overlaps) || slices.ContainsFunc(slices.Concat(p.Secrets, p.Prepare.Secrets), overlapsSecret) {
			m.report(m.src.AtLabel(mount.Field, fmt.Sprintf("cannot mount at %q: a cache or a secret is there", mount.Path),
				"choose another path"))
		}
		p.Mounts = append(slices.DeleteFunc(p.Mounts, func(other plan.Mount) bool { return other.Path == mount.Path }), mount)
	}
}

// followMirrors completes the presets that wait for their mirrors.
func (m *merger) followMirrors(ctx context.Context) error {
	waiting := m.mirrored
	m.mirrored = nil
	return m.pinner.FollowMirrors(ctx, unmirrored(waiting))
}

// useAgent gives the Plan the agent that the user names, or else own, which is the spec's.
func (m *merger) useAgent(ctx context.Context, own *plan.Agent, user Personal) error {
	s := m.spec
	name := user.Agent
	if name == "" {
		name = s.agent.Name
	}
	in, f, err := m.config.agent(name, s.agent)
	if err != nil {
		return err
	}
	p := m.spec.Plan
	m.spec.AgentAt = f
	var granted []string
	for _, secret := range p.Secrets {
		granted = append(granted, secret.Name)
	}
	if user.HasChatGPT && m.prefersChatGPT(in, granted) {
		in.Via = &viaFields{ChatGPT: &struct{}{}}
	}
	m.agent(p, f, in, granted)
	if m.diags.Err() != nil {
		return m.diags
	}
	if m.config.copyAgentSettings {
		p.AgentSettings = ownSettings(name, m.config.home)
	}
	if s.agent != nil && s.agent.Name == name && m.config.agents[name].Install == nil && m.config.agents[name].Version == "" {
		p.Agent.Install = own.Install // as agent.lock has it
		return nil
	}
	if err := m.pinner.PinAgent(ctx); err != nil {
		return err
	}
	return m.followMirrors(ctx)
}
