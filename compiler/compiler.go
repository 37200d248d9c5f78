// Package compiler turns an agent.cue into a [plan.Plan].
//
// Use [Load] to check a spec or to see what it grants, and [LoadPinned] for a Plan
// that a target can lower. Neither uses the network, reads a secret or writes in the
// workspace. The Plan is the checked-in spec's alone: personal grants, the
// administrator's policy, approval and the checks of mounts against this host
// belong to the agentspec command.
//
// # The child process
//
// A spec is not trusted, and two lines of CUE can exhaust time or memory. So it is
// evaluated in a child process, within a deadline and a memory cap, and can read no
// other file. The child is the calling program itself, by [os.Executable], which
// importing this package takes over before main runs. That needs no set-up, but:
//
//   - the program must be a Go executable, not a plugin or a library for another language;
//   - the initializers of its other packages may run in the child too, with no
//     environment, and must not fail or read standard input there.
//
// If the user has run agentspec, the result for an unchanged spec is kept in its cache directory.
package compiler

import (
	"cmp"
	"context"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/specfile"
)

// Load checks the spec at path, which diagnostics name as it is given, and does not
// read its lock. So the Plan has no pins, and no rules for presets that follow mirrors.
//
// It returns either a Plan and its warnings, or an error. If the spec is at fault, the
// error is a [diag.List] of all its mistakes and warnings.
func Load(ctx context.Context, path string) (*plan.Plan, diag.List, error) {
	spec, warnings, err := load(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	return spec.Plan, warnings, nil
}

// LoadPinned is [Load], and fills in what the lock beside the spec says: images, the agent's
// packages, Features, the kernel and mirrors. Whatever the lock lacks is a mistake of the spec,
// which "agentspec lock" mends. A spec that needs no pin needs no lock.
func LoadPinned(ctx context.Context, path string) (*plan.Plan, diag.List, error) {
	spec, warnings, err := load(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	if _, err := spec.Pin(ctx, specfile.PinFrozen, specfile.Fetching{}); err != nil {
		return nil, nil, err
	}
	return spec.Plan, append(warnings, spec.Warnings...).Sorted(), nil
}

func load(ctx context.Context, path string) (*specfile.Spec, diag.List, error) {
	spec, diags, err := specfile.Load(ctx, path)
	return spec, diags, cmp.Or(err, diags.Err())
}
