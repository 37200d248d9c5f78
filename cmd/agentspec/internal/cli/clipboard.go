package cli

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/compiler"

	"github.com/agentspec/agentspec/runner"
)

// configureClipboard lets the output of r's runs use the clipboard, if the user's config.cue says so.
// A mistake in that file allows nothing, and does not keep the user from a run that is going on.
func configureClipboard(ctx context.Context, r *runner.Runner) {
	if !isTerminal(os.Stdout) && !isTerminal(os.Stderr) {
		return
	}
	config, err := compiler.LoadConfig(ctx, "")
	if err != nil {
		notifyf("warning: output cannot use the clipboard, since your config.cue cannot be read: %v", err)
		return
	}
	if config.Clipboard {
		r.AllowClipboard()
	}
}
