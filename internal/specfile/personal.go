package specfile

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
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A Personal is what one user adds to a spec.
type Personal struct {
	Config Config
	Agent  string // in place of the spec's agent or command; empty to keep that
	Lock   string // the file for the pins that agent.lock has no business with

	// Consent is as in [Fetching], for those pins.
	Consent func(context.Context, plan.Private) error
}

// With returns a copy of s that has the user's own grants and agent. s must have
// been pinned, unless only its grants matter and it follows no mirror. Mistakes are an error of type [diag.List].
func (s *Spec) With(ctx context.Context, user Personal) (*Spec, error) {
	out, p := *s, *s.Plan
	out.Plan, out.mirrored, out.bindings = &p, nil, user.Config.Secrets
	p.Env, p.PresetEnv, p.Mounts = merged(p.Env, nil), merged(p.PresetEnv, nil), slices.Clone(p.Mounts)
	p.Egress, p.Secrets, p.Source = slices.Clone(p.Egress), slices.Clone(p.Secrets), withConfig(p.Source, user.Config.src)
	old, err := readLock(user.Lock)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, advice.Wrap(err, "have it written anew with  agentspec lock")
	}
	old.Version = lockVersion
	m := merger{checker: checker{src: p.Source}, spec: &out, config: user.Config}
	m.pins = pinning{Spec: &out, Fetching: Fetching{Consent: user.Consent}, mode: PinMissing, known: old, next: old}
	own := m.dropAgent()
	for _, f := range user.Config.grantsFor(s.Workspace) {
		if err := m.grants(ctx, f, user.Config.grants[f]); err != nil {
			return nil, err
		}
	}
	if own != nil || user.Agent != "" {
		if err := m.useAgent(ctx, s, user.Agent); err != nil {
			return nil, cmp.Or(m.pins.denied, err)
		}
	}
	// The spec's agent may be gone, and another may have come.
	m.pins.next.Private = slices.Concat(old.Private, m.pins.private)
	p.Private = nil
	out.grantLogins(slices.Concat(s.Plan.Private, m.pins.next.Private))
	sortMounts(p.Mounts)
	sortRules(p.Egress)
	sortSecrets(p.Secrets)
	if err := append(m.diags, unreachableBrokers(p.Source, p.Secrets, p.Egress)...).Sorted().Err(); err != nil || !m.pins.grew {
		return &out, err
	}
	if err := os.MkdirAll(filepath.Dir(user.Lock), 0o700); err != nil {
		return nil, err
	}
	return &out, fsutil.WriteJSON(user.Lock, m.pins.next, 0o600)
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
	pins   pinning // from the user's own lock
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
		overlaps := func(other string) bool { return fsutil.Overlap(other, mount.Path) }
		if slices.ContainsFunc(p.Caches, overlaps) || slices.ContainsFunc(p.AllSecrets(), func(s plan.Secret) bool { return s.InFile() && overlaps(s.File) }) {
			m.report(m.src.AtLabel(mount.Field, fmt.Sprintf("cannot mount at %q: a cache or a secret is there", mount.Path), "choose another path"))
		}
		p.Mounts = append(slices.DeleteFunc(p.Mounts, func(other plan.Mount) bool { return other.Path == mount.Path }), mount)
	}
	var rules egress.Rules
	m.egress(scope{base: f, rules: &rules, env: p.PresetEnv}, in.Egress)
	if err := m.followMirrors(ctx); err != nil {
		return err
	}
	p.Egress = append(p.Egress, rules...)
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s plan.Secret) bool { _, again := in.Secrets[s.Name]; return again })
	// Whether a brokered host can be reached is judged once the agent's rules are there too.
	m.secrets(p, scope{base: f, rules: &egress.Rules{{Host: egress.Any}}, secrets: &p.Secrets}, in.Secrets)
	return nil
}

// followMirrors completes the presets that wait for their mirrors.
func (m *merger) followMirrors(ctx context.Context) error {
	waiting := m.mirrored
	m.mirrored = nil
	return m.pins.follow(ctx, waiting)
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
	m.agent(p, f, in, own)
	if m.diags.Err() != nil {
		return m.diags
	}
	if s.agent != nil && s.agent.Name == name && m.config.agents[name].Install == nil && m.config.agents[name].Version == "" {
		p.Agent.Install = s.Plan.Agent.Install // as agent.lock has it
		return nil
	}
	if err := m.pins.pinAgent(ctx); err != nil {
		return err
	}
	return m.followMirrors(ctx)
}
