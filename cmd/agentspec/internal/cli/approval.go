package cli

import (
	"context"
	"os"
	"slices"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
)

// askApproval asks at the terminal. Without one, it says what to type.
func (in invocation) askApproval(ctx context.Context, q project.Question) error {
	command := text.ShellLine(in.trustCommand(q.Agent))
	hint := "approve it with  " + command
	refusedHint := "remove it from the spec, or " + hint
	if in.trust != nil {
		hint += "  or, for this once, add --trust"
	}
	if q.NoSpec {
		hint = "approve it by running this at a terminal or, for this once, add --trust"
		refusedHint = "in config.cue, move it to the repositories that need it"
	}
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return &advice.Error{Err: &project.NotApprovedError{Question: q}, Details: grantLines(q.Grants), Hint: hint}
	}
	title := " asks that the agent may:"
	if q.More {
		title = " asks for more than you have approved:"
	}
	notify(q.Spec + title)
	showGrants(q.Grants)
	warnOfDangers(q.Dangers)
	if !confirmGrants(ctx, q.Grants) {
		return advice.Errorf(refusedHint, "the access was not approved")
	}
	return nil
}

// confirmGrants offers to list what each preset and agent stands for.
func confirmGrants(ctx context.Context, grants []project.Grant) bool {
	const question = "Approve, for this and later runs?"
	if !slices.ContainsFunc(grants, func(g project.Grant) bool { return len(g.Details) > 0 }) {
		return confirm(ctx, question)
	}
	answer := ask(ctx, question+" Type d for details. [y/N]")
	if answer != "d" {
		return isYes(answer)
	}
	showGrantsInDetail(grants)
	return confirm(ctx, question)
}

// trustCommand returns the command line that approves the same spec and agent.
func (in invocation) trustCommand(agent string) []string {
	words := []string{"agentspec", "trust"}
	if in.specFile != "" {
		words = append(words, "-f", in.specFile)
	}
	if in.specFrom != "" {
		words = append(words, "--spec-from", in.specFrom)
	}
	if agent != "" {
		words = append(words, "--agent", agent)
	}
	return words
}

func grantLines(grants []project.Grant) (lines []string) {
	for _, g := range grants {
		lines = append(lines, g.String())
	}
	return lines
}

func showGrants(grants []project.Grant) { details(len(grants), grantLines(grants)...) }

func showGrantsInDetail(grants []project.Grant) {
	var lines []string
	for _, g := range grants {
		lines = append(lines, g.String())
		for _, detail := range g.Details {
			lines = append(lines, project.Grant{Text: "  " + detail}.String())
		}
	}
	details(len(lines), lines...)
}

func warnOfDangers(dangers []string) {
	for _, danger := range dangers {
		notify("warning: " + danger)
	}
}
