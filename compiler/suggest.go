package compiler

import (
	"context"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/edit"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/internal/suggest"
)

// An Attempt is one thing that a sandbox has asked for: a look-up, a connection, a request or an image. Its texts may be hostile.
type Attempt struct {
	// Owner is the field that holds the sandbox's egress, such as "prepare" or "services.db". It is empty for the agent's.
	Owner   diag.Field
	Host    string
	Port    uint16   // 0 for a look-up
	Method  string   // of a request
	Path    string   // likewise
	Image   string   // spelled in full, for a pull
	Secrets []string // the names of those that were swapped in
}

// A Revised spec is a proposal, which compiles and keeps to the policy. Nothing of it has been written or approved.
type Revised struct {
	// Before and After are the file's bytes.
	Before, After []byte
	// Changes has a sentence for each change, and LeftOut has one for each that could not be made.
	Changes, LeftOut []string
}

// AllowAttempts proposes the narrowest rules that would have passed some denied attempts. Call [Spec.PinKnown] first.
// To see whether a preset fits, it may ask the user's package managers for their mirrors.
func (s *Spec) AllowAttempts(ctx context.Context, denied []Attempt, policy Policy) (Revised, error) {
	return s.revised(suggest.Allow(ctx, s.file, attempts(denied), s.keepsTo(ctx, policy)))
}

// DropUnused proposes to drop the hosts, presets, brokered secrets and images of some owners that no allowed attempt has used.
// Call [Spec.PinKnown] first.
func (s *Spec) DropUnused(ctx context.Context, allowed []Attempt, owners []diag.Field, policy Policy) (Revised, error) {
	return s.revised(suggest.DropUnused(ctx, s.file, attempts(allowed), owners, s.keepsTo(ctx, policy)))
}

func attempts(list []Attempt) (converted []suggest.Attempt) {
	for _, a := range list {
		converted = append(converted, suggest.Attempt(a))
	}
	return converted
}

func (s *Spec) keepsTo(ctx context.Context, policy Policy) suggest.Check {
	return func(after *spec.Spec) error {
		violations, err := policy.Check(ctx, &Spec{file: after, dirs: s.dirs}, "")
		if err != nil {
			return err
		}
		return violations.Err()
	}
}

func (s *Spec) revised(result suggest.Result, err error) (Revised, error) {
	if err != nil {
		return Revised{}, err
	}
	r := Revised{Changes: result.Changes, LeftOut: result.LeftOut}
	r.Before, r.After, err = edit.Rewrite(s.Path(), result.Lines)
	return r, err
}
