package compiler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/edit"
	"github.com/agentspec/agentspec/compiler/internal/lock"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// WithOneOff returns a copy of a personalized spec with the grants of one run, and the warnings about them. It holds them to
// the policy before it pins the image, and never writes the spec's lock. Mistakes are an error of type [diag.List].
// Each mount must have its mode, and a source that is absolute or starts with "~/".
func (s *Spec) WithOneOff(ctx context.Context, o plan.OneOff, how Fetching) (*Spec, diag.List, error) {
	if how.Registries == nil {
		return nil, nil, errNoRegistries
	}
	grants, mistakes := parseGrants(o.Hosts)
	with := *s
	with.file = s.file.Copy()
	diags, err := lock.AddOneOff(ctx, with.file, spec.OneOff{OneOff: o, Grants: grants}, s.personalLock(), with.fetching(how))
	if err != nil {
		return nil, nil, err
	}
	diags = slices.Concat(mistakes, diags)
	if err := diags.Err(); err != nil {
		return nil, nil, err
	}
	violations, err := how.Policy.Check(ctx, &with, "")
	if err != nil {
		return nil, nil, err
	}
	if err := slices.Concat(violations, with.CheckPaths(ctx)).Err(); err != nil {
		return nil, nil, err
	}
	if o.Image != "" {
		if err := lock.PinOneOffImage(ctx, with.file, o.ImagePin, s.personalLock(), with.fetching(how)); err != nil {
			return nil, nil, err
		}
	}
	return &with, diags, nil
}

func parseGrants(hosts []string) (grants []spec.Grant, mistakes diag.List) {
	for _, text := range hosts {
		g, err := edit.ParseGrant(text)
		if err == nil {
			grants = append(grants, g)
			continue
		}
		d := diag.Diagnostic{Severity: diag.Error, Pos: diag.Pos{File: "--allow"}, Message: fmt.Sprint(err)}
		if a, ok := errors.AsType[*advice.Error](err); ok {
			d.Hint = a.Hint
		}
		mistakes = append(mistakes, d)
	}
	return grants, mistakes
}

// DefinesAgent reports whether the spec itself says which program the Plan's agent is, and not a preset or the user.
func (s *Spec) DefinesAgent() bool { return s.file.DefinesAgent() }
