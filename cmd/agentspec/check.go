package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/diag"
)

var checkCommand = command{
	name: "check", arguments: "[--json] [--policy FILE] [--format text|json|github]",
	summary: "Validate the spec, offline",
	example: "agentspec check --json",
	bounded: true,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print the diagnostics, and the spec with its defaults filled in")
		return withFormat(flags, func(ctx context.Context, in invocation) error {
			if *asJSON || in.format == jsonFormat {
				return checkAsJSON(ctx, in)
			}
			_, diags, err := in.check(ctx)
			if err == nil && diags.Err() == nil {
				in.show(diags)
			}
			return cmp.Or(err, diags.Err())
		}, textFormat, jsonFormat, githubFormat)
	},
}

// check is compile, and holds the hosts that the lock gives the presets to the policy too.
func (in invocation) check(ctx context.Context) (*project, diag.List, error) {
	p, diags, err := in.compile(ctx, false)
	if err != nil || p.Plan == nil || p.policy.Empty() || len(p.Mirrored()) == 0 {
		return p, diags, err
	}
	if _, err := p.PinKnown(ctx); err != nil {
		return nil, nil, err
	}
	violations, err := p.withinPolicy(ctx, "")
	return p, append(diags, violations...), err
}

func checkAsJSON(ctx context.Context, in invocation) error {
	p, diags, err := in.check(ctx)
	if policyMistakes, ok := errors.AsType[diag.List](err); ok {
		diags = policyMistakes
	} else if err != nil {
		return err
	}
	result := struct {
		Diagnostics diag.List       `json:"diagnostics"`
		Spec        json.RawMessage `json:"spec"`
	}{Diagnostics: diags.Sorted()}
	if diags.Err() == nil {
		result.Spec = p.JSON
	}
	if err := printJSON(result); err != nil || diags.Err() == nil {
		return err
	}
	return exitStatus(exitFinding)
}
