package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/top"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/project"
)

var topCommand = command{
	name:    "top",
	summary: "Watch the runs of every workspace, and act on them",
	example: "agentspec top",
	define: func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			if !isTerminal(os.Stdin) || !isTerminal(os.Stdout) {
				return usagef("for a pipe, use  agentspec ls --all", "top needs a terminal")
			}
			// The view reads Ctrl-C as a key. The signal is for a command that it has started.
			ctx, end := despiteInterrupt(ctx)
			defer end()
			return top.Run(ctx, top.Options{
				Project: project.Options{Logger: in.logger},
				Palette: palette(os.Stdout),
				Command: func(dir string, args ...string) { runForTop(ctx, dir, args) },
			})
		}
	},
}

// runForTop runs one of agentspec's own commands at the terminal, and leaves what it prints there until the user has read it.
func runForTop(ctx context.Context, dir string, args []string) {
	err := runSelf(ctx, dir, args)
	if _, hasSaidWhy := errors.AsType[*exec.ExitError](err); err != nil && !hasSaidWhy {
		report(err)
	}
	if err != nil || args[0] != "attach" {
		ask(ctx, "Press Enter to go back.")
	}
}

func runSelf(ctx context.Context, dir string, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// It gets the terminal's signals itself, and may have an apply to finish.
	cmd := program.Context{Dir: dir, Env: program.UserEnv()}.Command(context.WithoutCancel(ctx), self, args...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
