package project

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/runner"
)

// Options say where things are, and how the user is told and asked. With the zero value nothing is shown, and nothing new is approved.
type Options struct {
	// Revision is the git revision that has the spec and its lock. If it is empty, they are the work tree's.
	Revision string
	// Policies are files that bound the spec, besides [compiler.SystemPolicy].
	Policies []string
	// Root holds the user's configuration, state and cache, in the place of AGENTSPEC_HOME.
	Root string

	// Approve is asked about access that the user has not approved before. If it returns nil, the approval is recorded.
	Approve func(context.Context, Question) error
	// Trust approves all access for as long as this project is open, and records nothing. The guards and the policy still hold.
	Trust bool

	// Notify is told what the user should know.
	Notify func(Notice)
	// Progress shows downloads and the output of a Dockerfile's builder.
	Progress *os.File
	// Logger gets, at the level of debugging, each process that is started, each stage's time and each decision. It never gets a secret.
	Logger *slog.Logger

	noSpec bool // set by [OpenWithoutSpec]
}

// A Notice is a sentence for the user, or else warnings about the spec. Its text may come from a clone, so escape it for a terminal.
type Notice struct {
	Message  string
	Warnings diag.List
}

func (o Options) tell(message string) {
	if o.Notify != nil {
		o.Notify(Notice{Message: message})
	}
}

func (o Options) tellf(format string, args ...any) { o.tell(fmt.Sprintf(format, args...)) }

func (o Options) warn(warnings diag.List) {
	if o.Notify != nil && len(warnings) > 0 {
		o.Notify(Notice{Warnings: warnings})
	}
}

// begin starts a stage in the debug log, and returns its context and the function that ends it.
func (o Options) begin(ctx context.Context, stage string) (context.Context, func()) {
	ctx = debug.With(ctx, o.Logger)
	return ctx, debug.Stage(ctx, stage)
}

func (o Options) runner(workspace string) (*runner.Runner, error) {
	return runner.Open(workspace, o.runnerOptions())
}

func (o Options) runnerOptions() runner.Options {
	return runner.Options{Root: o.Root, Logger: o.Logger, Notify: o.tell}
}
