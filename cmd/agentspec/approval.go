package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret/login"
	"github.com/agentspec/agentspec/internal/trust"
)

// approvals returns the spec's approvals, and its access in the terms in which they are kept.
func (p *project) approvals(ctx context.Context, unpinned map[diag.Field]string) (trust.Store, access.Summary, error) {
	store, err := trust.For(ctx, p.dirs.State, p.Path)
	asked := *p.Plan
	if p.checkedIn != nil {
		asked.Env = p.checkedIn.Env // the user's own variables need no approval, and may not be for showing
	}
	return store, access.Summarize(&asked, access.Facts{
		Path:     func(path string) string { return store.Portable(p.HostPath(path, p.dirs.Home)) },
		Unpinned: unpinned,
	}), err
}

func (p *project) describe(grants []grant.Grant) []string {
	lines := make([]string, len(grants))
	for i, g := range grants {
		lines[i] = fmt.Sprintf("%-8s %s  (%v)%s", g.Kind, g.Text, access.PlaceOf(p.Plan.Source, g.Field).Where(), p.rebound(g.Field))
	}
	return lines
}

func (p *project) describeWider(widened access.Findings) []string {
	lines := make([]string, len(widened))
	for i, f := range widened {
		lines[i] = fmt.Sprintf("%-8s %v", f.Kind, f.Text)
		if f.File != "" {
			lines[i] += fmt.Sprintf("  (%v)", f.Where())
		}
		lines[i] += p.rebound(f.Field)
	}
	return lines
}

// rebound says where the secret at a field really comes from, if not from where the spec says.
func (p *project) rebound(f diag.Field) string {
	for _, s := range p.Plan.AllSecrets() {
		if s.From.File != "" {
			s.From.File = p.HostPath(s.From.File, p.dirs.Home)
		}
		if source, found := p.secretSources[s.Name]; found && s.Field == f && source.String() != s.From.String() {
			if login.In(p.dirs.State).Holds(source) {
				return "; your login takes its place"
			}
			return fmt.Sprintf("; your config.cue has it read from %v", source)
		}
	}
	return ""
}

func warnOfDangers(s access.Summary) {
	for _, d := range s.Dangers() {
		notifyf("warning: %v", d.Text)
	}
}

// requireApproval returns nil only if the user has approved all of the Plan's access: before, by a flag, or now at a terminal.
func (p *project) requireApproval(ctx context.Context) error {
	if p.trustedByFlag() || !access.NeedsApproval(p.Plan) {
		return nil
	}
	store, now, err := p.approvals(ctx, nil)
	if err != nil {
		return err
	}
	closest, widened, err := store.Closest(now)
	switch {
	case err != nil:
		return err
	case closest == nil:
		err = p.askApproval(ctx, now, " asks that the agent may:", p.describe(now.Grants))
	case len(widened) > 0:
		err = p.askApproval(ctx, now, " asks for more than you have approved:", p.describeWider(widened))
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return store.Approve(now)
}

func (p *project) trustedByFlag() bool { return p.trusted != nil && *p.trusted }

// approveLogin is [project.requireApproval] for one fetch with the user's login, which pinning needs before the rest is known.
func (p *project) approveLogin(ctx context.Context, private plan.Private) error {
	if p.trustedByFlag() {
		return nil
	}
	store, now, err := p.approvals(ctx, nil)
	if err != nil {
		return err
	}
	if allowed, err := store.Allows(private); allowed || err != nil {
		return err
	}
	alone := now.Ungranted().WithPrivate(private)
	if err := p.askApproval(ctx, alone, " asks that the agent may:", p.describe(alone.Grants)); err != nil {
		return err
	}
	return store.Approve(alone)
}

func (p *project) askApproval(ctx context.Context, now access.Summary, title string, lines []string) error {
	command := text.ShellLine(append([]string{"agentspec", "trust"}, p.trustArgs...))
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		hint := "approve it with  " + command
		if p.trusted != nil {
			hint += "  or, for this once, add --trust"
		}
		return &advice.Error{
			Err:     errors.New(p.Plan.Source.File + " asks for access that is not among the approved grants"),
			Details: lines,
			Hint:    hint,
		}
	}
	notify(p.Plan.Source.File + title)
	details(len(lines), lines...)
	warnOfDangers(now)
	if !confirm(ctx, "Approve, for this and later runs?") {
		return advice.Errorf("remove it from the spec, or approve it with  "+command, "the access was not approved")
	}
	return nil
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
