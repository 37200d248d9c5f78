package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
)

var verifyCommand = command{
	name:      "verify",
	arguments: "[--target T] [--json]",
	summary:   "Prove the sandbox's promises on this machine, with canaries and probes",
	example:   "agentspec verify --target docker",
	define: func(flags *pflag.FlagSet) action {
		target := flags.String("target", "", "verify target `T` (default: the one that run would take)")
		asJSON := flags.Bool("json", false, "print the findings as JSON")
		return func(ctx context.Context, in invocation) error {
			named, err := targetNames(strings.Fields(*target)...)
			if err != nil {
				return err
			}
			path, err := in.specPath(ctx)
			if err != nil {
				path = "" // the probes need no spec
			}
			verified, err := project.Verify(ctx, path, named, in.options())
			if err != nil {
				return err
			}
			return showFindings(verified, *asJSON)
		}
	},
}

func showFindings(v project.Verified, asJSON bool) error {
	target, findings := v.Target, v.Promises
	broken := slices.DeleteFunc(slices.Clone(findings), func(f project.Promise) bool { return f.Held })
	if asJSON {
		if err := printJSON(struct {
			Target   plan.Target       `json:"target"`
			Held     bool              `json:"held"`
			Promises []project.Promise `json:"promises"`
			Untried  []project.Promise `json:"untried"`
		}{target, len(broken) == 0, findings, v.Untried}); err != nil {
			return err
		}
	} else {
		paint := palette(os.Stdout).Paint
		for _, f := range findings {
			if f.Held {
				fmt.Println(paint(text.Green, "held  "), f.Text)
			} else {
				fmt.Println(paint(text.Red, "BROKEN"), f.Text+":", text.Escape(f.Why))
			}
		}
		for _, f := range v.Untried {
			fmt.Printf("       not tried: %s (%s)\n", f.Text, text.Escape(f.Why))
		}
		notifyf("%d of %d promises held on %s", len(findings)-len(broken), len(findings), target)
	}
	if len(broken) > 0 {
		return exitStatus(exitFinding)
	}
	return nil
}
