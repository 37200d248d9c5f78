package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/trust"
)

var trustCommand = command{
	name: "trust", arguments: "[--agent A]",
	summary: "Show what the spec grants, and record your approval",
	example: "agentspec trust",
	define: func(flags *pflag.FlagSet) action {
		agent := flags.String("agent", "", agentUsage)
		return func(ctx context.Context, in invocation) error {
			p, err := in.load(ctx, false)
			if err != nil {
				return err
			}
			// A preset's hosts are in the lock, and are approved by name.
			if p.FollowsMirrors() {
				err = p.pin(ctx, compiler.PinMissing)
			}
			if err == nil {
				err = p.personalizeAll(ctx, *agent)
			}
			if err != nil {
				return err
			}
			grants := p.grants()
			if err := p.approvals().Approve(grants); err != nil {
				return err
			}
			if len(grants) == 0 {
				notifyf("%s grants nothing that needs approval", p.Plan.Source.File)
				return nil
			}
			notify("approved; the agent may:")
			details(len(grants), p.describe(grants)...)
			return nil
		}
	},
}

func (p *project) approvals() trust.Store { return trust.For(p.dirs.State, p.Path) }

func (p *project) grants() []plan.Grant {
	return p.Plan.Grants(func(path string) string { return p.HostPath(path, p.dirs.Home) })
}

func (p *project) describe(grants []plan.Grant) []string {
	lines := make([]string, len(grants))
	for i, g := range grants {
		at := p.Plan.Source.Place(g.Field).Label
		lines[i] = fmt.Sprintf("%-8s %s  (%s:%d)", g.Kind, g.Text, at.File, at.Line)
		if strings.HasPrefix(string(g.Field), "--agent") {
			lines[i] = fmt.Sprintf("%-8s %s  (--agent)", g.Kind, g.Text)
		}
		for _, s := range p.Plan.Secrets {
			if source := p.secretSources[s.Name]; s.Field == g.Field && !strings.Contains(g.Text, source.String()) {
				lines[i] += fmt.Sprintf("; your config.cue has it read from %v", source)
			}
		}
	}
	return lines
}

// requireApproval returns nil only if the user has approved every grant: before, by a flag, or now at a terminal.
func (p *project) requireApproval(ctx context.Context, byFlag bool) error {
	if byFlag {
		return nil
	}
	return p.requireApprovalOf(ctx, p.grants())
}

func (p *project) requireApprovalOf(ctx context.Context, grants []plan.Grant) error {
	fresh, err := p.approvals().Unapproved(grants)
	if err != nil || len(fresh) == 0 {
		return err
	}
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return &advice.Error{
			Err:     errors.New(p.Plan.Source.File + " asks for access that is not among the approved grants"),
			Details: p.describe(fresh),
			Hint:    "approve it with  agentspec trust  or, for this once, add --trust",
		}
	}
	notifyf("%s asks that the agent may:", p.Plan.Source.File)
	details(len(fresh), p.describe(fresh)...)
	if !confirm(ctx, "Approve, for this and later runs?") {
		return advice.Errorf("remove it from the spec, or approve it with  agentspec trust", "the access was not approved")
	}
	return p.approvals().Add(fresh...)
}

func confirm(ctx context.Context, question string) bool {
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line := make([]byte, 256) // a terminal gives one line a read, so nothing meant for the command is taken
		n, _ := os.Stdin.Read(line)
		answer <- strings.ToLower(strings.TrimSpace(string(line[:n])))
	}()
	select {
	case a := <-answer:
		return a == "y" || a == "yes"
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
		return false
	}
}
