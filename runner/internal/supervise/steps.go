package supervise

import (
	"fmt"
	"io"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

const shownLines = 40

// steps are the shell commands of setup or prepare.
type steps struct {
	phase      audit.Phase
	title      string
	run, shown []string
	shellEnv   plan.ShellEnv
	start      channel.Start
	vault      *secret.Vault
	notify     func(message string)
	output     io.Writer // if set, it gets all that they print, unmasked
}

// runSteps runs each in turn, and stops at the first that fails.
func (r *run) runSteps(g sandbox.Guest, all steps) error {
	for i, line := range all.run {
		shown := line
		if i < len(all.shown) {
			shown = all.shown[i]
		}
		step := fmt.Sprintf("%s %d/%d", all.title, i+1, len(all.run))
		if len(all.run) == 1 && len(all.shown) == 1 { // Its title says it all.
			step = all.title
		}
		all.notify(step + ": " + text.Clip(strings.Join(strings.Fields(shown), " "), 200))
		start := all.start
		start.Command = withShellEnv(all.shellEnv, []string{"sh", "-ec", line})
		start.Again = true
		start.Limit = r.main.timeLimit()
		out := terminal.NewTail(r.job.Progress, all.vault.Needles().MaskString)
		var to io.Writer = out
		if all.output != nil {
			to = io.MultiWriter(out, all.output)
		}
		exit, err := g.Run(start, to)
		lines := out.End(shownLines)
		if err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
		if exit.Status != 0 {
			problem := fmt.Errorf("%s failed with status %d: %s", step, exit.Status, text.Clip(shown, 200))
			return r.explainStep(problem, all.phase, exit, lines)
		}
	}
	return nil
}

// explainStep adds the likeliest cause to the failure of a step. lines are the last of its output.
func (r *run) explainStep(problem error, phase audit.Phase, exit channel.Exit, lines []string) error {
	failure := &advice.Error{Err: problem, Details: lines, Hint: "mend that step; those are the last lines of its output"}
	if exit.Failure != "" {
		failure.Details = []string{text.Clip(exit.Failure, 500)}
		failure.Hint = "use an image that has a shell"
	} else if exit.Status == channel.StatusTimeLimit && r.main.timeLimit() > 0 {
		failure.Hint = "it may have reached limits.time"
	}
	entries := auditlog.Reader{Path: r.logPath()}
	_ = entries.Read(func(e audit.Entry) error { // Without the log, the hint stays as it is.
		if e.Verdict == audit.Deny && e.Fix != "" && e.Phase == phase {
			failure.Hint = fmt.Sprintf("it was denied %s; to allow that, add  %s", e.Host, e.Fix)
		}
		return nil
	})
	return failure
}
