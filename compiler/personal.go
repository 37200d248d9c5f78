package compiler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/mirror"
)

// grantFields is a #Grants of config.cue.
type grantFields struct {
	Env     map[string]string
	Mounts  map[string]mountFields
	Secrets map[string]secretFields
	Egress  egressFields
}

// from makes the relative paths of the host absolute, which would else start at the workspace.
func (g grantFields) from(dir string) grantFields {
	absolute := func(p string) string {
		if p == "" || strings.ContainsAny(p[:1], "/~$") {
			return p
		}
		return filepath.Join(dir, p)
	}
	for at, m := range g.Mounts {
		m.Source = absolute(m.Source)
		g.Mounts[at] = m
	}
	for _, s := range g.Secrets {
		if s.From != nil {
			s.From.File = absolute(s.From.File)
		}
	}
	return g
}

// AgentNames lists the presets and the user's own agents.
func (c Config) AgentNames() []string {
	return slices.Sorted(maps.Keys(merged(builtIn().Agents, c.agents)))
}

// agent returns what a name means, and the field that says most about it. own is the spec's agent, if it has one.
func (c Config) agent(name string, own *agentFields) (agentFields, diag.Field, error) {
	in, f := builtIn().Agents[name], diag.Field("--agent")
	if own != nil && own.Name == name {
		in, f = own.over(in), agentField
	}
	if personal, ok := c.agents[name]; ok {
		personal.Args = slices.Concat(in.Args, personal.Args)
		in, f = personal.over(in), diag.Field("agents").Key(name)
	}
	if in.Name = name; in.Commands == nil {
		return in, f, advice.Errorf(unknownAgent(name, c.AgentNames()), "unknown agent %q", name)
	}
	return in, f, nil
}

// Credentials returns those of a preset or of the user's own agent, by name.
func (c Config) Credentials(agent string) (map[string]Credential, error) {
	in, _, err := c.agent(agent, nil)
	return in.Credentials, err
}

// A Personal is what one user adds to a spec.
type Personal struct {
	Config Config
	Agent  string // in place of the spec's agent or command; empty to keep that
	Lock   string // the file for the pins that agent.lock has no business with
}

// With returns a copy of s that has the user's own grants and agent. s must have
// been pinned, unless only its grants matter and it follows no mirror. Mistakes are an error of type [diag.List].
func (s *Spec) With(ctx context.Context, user Personal) (*Spec, error) {
	out, p := *s, *s.Plan
	out.Plan, out.mirrored = &p, nil
	p.Env, p.PresetEnv, p.Mounts = merged(p.Env, nil), merged(p.PresetEnv, nil), slices.Clone(p.Mounts)
	p.Egress, p.Secrets, p.Source = slices.Clone(p.Egress), slices.Clone(p.Secrets), p.Source.With(user.Config.src)
	old, err := readLock(user.Lock)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, advice.Wrap(err, "have it written anew with  agentspec lock")
	}
	m := merger{checker: checker{src: p.Source}, spec: &out, config: user.Config, lock: lockFile{Version: lockVersion, Agents: old.Agents, Mirrors: old.Mirrors}}
	own := m.dropAgent()
	for _, f := range user.Config.grantsFor(s.Workspace) {
		if err := m.grants(ctx, f, user.Config.grants[f]); err != nil {
			return nil, err
		}
	}
	if own != nil || user.Agent != "" {
		if err := m.useAgent(ctx, s, user.Agent); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(p.Mounts, func(a, b plan.Mount) int { return strings.Compare(a.Path, b.Path) })
	slices.SortStableFunc(p.Egress, func(a, b egress.Rule) int { return cmp.Compare(a.Preset, b.Preset) })
	sortSecrets(p.Secrets)
	if err := append(m.diags, unreachableBrokers(p.Source, p.Secrets, p.Egress)...).Sorted().Err(); err != nil || !m.changed {
		return &out, err
	}
	return &out, errors.Join(os.MkdirAll(filepath.Dir(user.Lock), 0o700), fsutil.WriteJSON(user.Lock, m.lock, 0o600))
}

func sortSecrets(secrets []plan.Secret) {
	slices.SortFunc(secrets, func(a, b plan.Secret) int { return strings.Compare(a.Name, b.Name) })
}

// grantsFor lists the fields of the grants that hold in a workspace, the most general first.
func (c Config) grantsFor(workspace string) []diag.Field {
	fields := slices.DeleteFunc(slices.Sorted(maps.Keys(c.grants)), func(f diag.Field) bool {
		return c.repos[f] != "" && !fsutil.Within(workspace, c.repos[f])
	})
	slices.SortStableFunc(fields, func(a, b diag.Field) int { return cmp.Compare(len(c.repos[a]), len(c.repos[b])) })
	return fields
}

// A merger adds to the Plan of a spec.
type merger struct {
	checker
	spec    *Spec
	config  Config
	lock    lockFile // the user's own
	changed bool     // the lock has new pins
}

// dropAgent takes the spec's agent out of the Plan, with its grants, and returns it.
func (m *merger) dropAgent() (was *plan.Agent) {
	p, prefix := m.spec.Plan, string(agentField)+"."
	p.Egress = slices.DeleteFunc(p.Egress, func(r egress.Rule) bool { return strings.HasPrefix(string(r.Field), prefix) })
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s plan.Secret) bool { return strings.HasPrefix(string(s.Field), prefix) })
	was, p.Agent = p.Agent, nil
	return was
}

// grants adds some to the Plan. A mount, a secret or a variable replaces the one of the same name.
func (m *merger) grants(ctx context.Context, f diag.Field, in grantFields) error {
	p := m.spec.Plan
	m.env(f.Key("env"), in.Env)
	for name, value := range in.Env {
		p.Env[name] = value
		p.Secrets = slices.DeleteFunc(p.Secrets, func(s plan.Secret) bool { return s.Name == name })
	}
	for _, mount := range m.mounts(f.Key("mounts"), in.Mounts) {
		overlaps := func(other string) bool { return fsutil.Within(other, mount.Path) || fsutil.Within(mount.Path, other) }
		if slices.ContainsFunc(p.Caches, overlaps) || slices.ContainsFunc(p.AllSecrets(), func(s plan.Secret) bool { return s.InFile() && overlaps(s.File) }) {
			m.report(m.src.AtLabel(mount.Field, fmt.Sprintf("cannot mount at %q: a cache or a secret is there", mount.Path), "choose another path"))
		}
		p.Mounts = append(slices.DeleteFunc(p.Mounts, func(other plan.Mount) bool { return other.Path == mount.Path }), mount)
	}
	if len(in.Egress.Presets) > 0 {
		m.presets = builtIn().Presets
	}
	var rules egress.Policy
	m.egress(scope{base: f, rules: &rules, env: p.PresetEnv}, in.Egress)
	if err := m.followMirrors(ctx); err != nil {
		return err
	}
	p.Egress = append(p.Egress, rules...)
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s plan.Secret) bool { _, again := in.Secrets[s.Name]; return again })
	// Whether a brokered host can be reached is judged once the agent's rules are there too.
	m.secrets(p, scope{base: f, rules: &egress.Policy{{Host: egress.Any}}, secrets: &p.Secrets}, in.Secrets)
	return nil
}

// followMirrors completes the presets that wait for their mirrors.
func (m *merger) followMirrors(ctx context.Context) error {
	waiting := &Spec{Plan: &plan.Plan{Source: m.src}, mirrored: m.mirrored}
	for _, p := range m.mirrored {
		if _, known := m.lock.Mirrors[p.name]; known {
			continue
		}
		found, err := mirror.Find(ctx, p.name, mirror.OnHost, nil)
		if err != nil {
			return waiting.failure(p.field, "cannot find the mirror of preset "+p.name, err)
		}
		m.lock.Mirrors, m.changed = merged(m.lock.Mirrors, map[string]mirror.Mirror{p.name: found}), true
	}
	m.mirrored = nil
	return waiting.addMirrors(m.lock.Mirrors)
}

// useAgent gives the Plan the agent of that name, or else that of the spec s.
func (m *merger) useAgent(ctx context.Context, s *Spec, name string) error {
	if name == "" {
		name = s.agent.Name
	}
	in, f, err := m.config.agent(name, s.agent)
	if err != nil {
		return err
	}
	p := m.spec.Plan
	m.spec.agentAt = f
	var own []string
	for _, secret := range p.Secrets {
		own = append(own, secret.Name)
	}
	if m.agent(p, f, in, own); m.diags.Err() != nil {
		return m.diags
	}
	if s.agent != nil && s.agent.Name == name && m.config.agents[name].Install == nil && m.config.agents[name].Version == "" {
		p.Agent.Install = s.Plan.Agent.Install // as agent.lock has it
		return nil
	}
	missing, err := m.spec.pinAgent(ctx, f, PinMissing, m.lock, &m.lock)
	m.changed = m.changed || missing
	return cmp.Or(err, m.followMirrors(ctx))
}
