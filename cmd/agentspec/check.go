package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
)

var checkCommand = command{
	name: "check", arguments: "[--json]",
	summary: "Validate the spec, offline",
	example: "agentspec check --json",
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print the diagnostics, and the spec with its defaults filled in")
		return func(ctx context.Context, in invocation) error {
			if *asJSON {
				return checkAsJSON(ctx, in)
			}
			_, err := in.load(ctx, false)
			return err
		}
	},
}

func checkAsJSON(ctx context.Context, in invocation) error {
	p, diags, err := in.compile(ctx, false)
	if err != nil {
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

var lockCommand = command{
	name:    "lock",
	summary: "Pin what the spec's images, agent and mirrors are now in agent.lock",
	example: "agentspec lock",
	define: func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			p, err := in.load(ctx, false)
			if err != nil {
				return err
			}
			return errors.Join(p.pin(ctx, compiler.PinAll), os.RemoveAll(p.personalLock()))
		}
	},
}
