package compiler

import (
	"context"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/lock"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
)

// SpecName is the name under which a spec is found.
const SpecName = spec.Name

// Load checks the spec at path, which diagnostics name as it is given, and does not
// read its lock. So the Plan has no pins, and no rules for presets that follow mirrors.
//
// It returns either a Plan and its warnings, or an error. If the spec is at fault, the
// error is a [diag.List] of all its mistakes and warnings.
func Load(ctx context.Context, path string) (*plan.Plan, diag.List, error) {
	s, warnings, err := load(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	return s.Plan, warnings, nil
}

// LoadPinned is [Load], and fills in what the lock beside the spec says: images, the agent's
// packages, Features, the kernel and mirrors. Whatever the lock lacks is a mistake of the spec,
// which "agentspec lock" mends. A spec that needs no pin needs no lock.
func LoadPinned(ctx context.Context, path string) (*plan.Plan, diag.List, error) {
	s, warnings, err := load(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	if _, err := lock.Pin(ctx, s, lock.Frozen, lock.Fetching{}); err != nil {
		return nil, nil, err
	}
	return s.Plan, append(warnings, s.Warnings...).Sorted(), nil
}

func load(ctx context.Context, path string) (*spec.Spec, diag.List, error) {
	s, diags, err := spec.Load(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	return s, diags, diags.Err()
}

// Find returns the path of the nearest agent.cue in dir or above it.
func Find(dir string) (string, error) { return spec.Find(dir) }
