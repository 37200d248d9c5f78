package main

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/runner"
)

// configureClipboard lets the output of r's runs use the clipboard, if the user's config.cue says so.
// A mistake in that file allows nothing, and does not keep the user from a run that is going on.
func configureClipboard(ctx context.Context, r *runner.Runner) {
	if !isTerminal(os.Stdout) && !isTerminal(os.Stderr) {
		return
	}
	d, err := dirs.Find()
	if err != nil {
		return
	}
	config, err := specfile.LoadConfig(ctx, d.Config, d.Home)
	if err != nil {
		notifyf("warning: output cannot use the clipboard, since your %s cannot be read: %v", specfile.ConfigName, err)
		return
	}
	if config.Clipboard {
		r.AllowClipboard()
	}
}
