package cli

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/runner"
)

// summarizeTokens says what a run's models have read and written, and how to go on if its budget has stopped them.
func summarizeTokens(info runner.Info) {
	notifyTokens(info.Tokens)
	if info.OutOfTokens {
		labelled("to go on", "raise the budget of tokens, and then  agentspec run --resume "+info.Name)
	}
}

func notifyTokens(t runner.Tokens) {
	if t == (runner.Tokens{}) {
		return
	}
	kinds := fmt.Sprintf("%s input and %s output", text.Digits(t.Input), text.Digits(t.Output))
	if t.Cached > 0 {
		kinds += fmt.Sprintf(", besides %s read from the cache", text.Digits(t.Cached))
	}
	if t.Estimated {
		notifyf("used about %s tokens: %s; this is an estimate, since some traffic showed no usage", text.Digits(t.Spent()), kinds)
	} else {
		notifyf("used %s tokens: %s", text.Digits(t.Spent()), kinds)
	}
}

func hasTokens(tasks []project.Task) bool {
	return slices.ContainsFunc(tasks, func(t project.Task) bool { return t.Tokens != (runner.Tokens{}) })
}

// tokensOf adds up those of a batch's tasks.
func tokensOf(tasks []project.Task) (sum runner.Tokens) {
	for _, t := range tasks {
		sum.Input += t.Tokens.Input
		sum.Output += t.Tokens.Output
		sum.Cached += t.Tokens.Cached
		sum.Estimated = sum.Estimated || t.Tokens.Estimated
	}
	return sum
}
