package compiler

import (
	"context"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/policy"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
)

// SystemPolicy is the administrator's policy. Nothing in the environment moves it.
const SystemPolicy = policy.System

// A Policy is a ceiling on what a Plan may ask for. The zero value bounds nothing.
type Policy struct{ layers policy.Policy }

// LoadPolicy reads [SystemPolicy], if there is one, and files on top of it. A mistake in one is an error of type [diag.List].
func LoadPolicy(ctx context.Context, files ...string) (Policy, error) {
	layers, err := policy.Load(ctx, files...)
	return Policy{layers}, err
}

// Empty reports whether there is no policy.
func (p Policy) Empty() bool { return p.layers.Empty() }

// Strict reports whether the agent's own credentials count as any other secret does, when two specs are compared.
func (p Policy) Strict() bool { return p.layers.Strict() }

// Check reports each way in which the Plan of s, as it is now, passes the ceiling.
// target is the one that it is about to be lowered for, or empty.
func (p Policy) Check(ctx context.Context, s *Spec, target plan.Target) (diag.List, error) {
	return p.layers.Check(ctx, s.file, s.dirs.Home, target)
}

// CheckTarget holds only the targets of a Plan to the ceiling. It is for a sandbox of agentspec's own, which no spec describes.
func (p Policy) CheckTarget(ctx context.Context, own *plan.Plan, target plan.Target) (diag.List, error) {
	return p.layers.OnlyTargets().Check(ctx, &spec.Spec{Plan: own}, "", target)
}

// AllowsTarget reports whether each list of targets has t.
func (p Policy) AllowsTarget(t plan.Target) bool { return p.layers.AllowsTarget(t) }

// BoundSecrets names the secrets of s that the policy binds to hosts, and that so go only over verified TLS.
func (p Policy) BoundSecrets(s *Spec) []string { return p.layers.BoundSecrets(s.file) }

// DeniedHosts returns the denyHosts of all of the policy's files.
func (p Policy) DeniedHosts() []egress.Pattern { return p.layers.DeniedHosts() }
