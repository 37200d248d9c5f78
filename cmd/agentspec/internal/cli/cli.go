// Package cli is the command line: flags, printing, questions and exit statuses, over the public packages.
//
// [Main] finds the command in the table of help.go. Each command has a file of its own.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"syscall"

	"github.com/agentspec/agentspec/compiler"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/signals"
	"github.com/agentspec/agentspec/runner"
)

// Exit statuses, apart from those of the command in a sandbox.
const (
	exitFinding = 1
	exitUsage   = 2
	exitFailure = 125 // agentspec itself failed, and a lower status could be mistaken for the command's
)

// A command is one verb of the command line.
type command struct {
	name, arguments, summary string
	example                  string
	maxArgs                  int  // the most arguments that it takes before "--"
	takesRest                bool // it takes arguments after "--"
	takesPolicy              bool // it compiles a spec, and so takes --policy
	onRuns                   bool // it acts on stored runs, and so needs no spec and takes --workspace
	failureStatus            int  // its exit status for an error, if not exitFinding

	// define declares the command's flags and returns what it does.
	define func(flags *pflag.FlagSet) action
}

type action func(ctx context.Context, in invocation) error

// An invocation is a command's arguments, less its own flags.
type invocation struct {
	specFile     string // from -f
	specFrom     string // the git revision from --spec-from
	workspaceArg string // from --workspace
	policies     []string
	format       format
	trust        *bool // the value of --trust, for a command that has it
	debug        bool
	logger       *slog.Logger // nil without --debug
	resumesBatch bool         // a resumed batch keeps the working directory that it started with
	noSpec       bool         // specFile only says where a resumed batch that has no spec was started
	args, rest   []string
}

// argument returns the argument of a command that takes at most one, or "" if the user gave none.
func (in invocation) argument() string {
	if len(in.args) == 0 {
		return ""
	}
	return in.args[0]
}

// An exitStatus ends the program with nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// A usageError is a mistake in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(hint, format string, args ...any) error {
	return usageError{advice.Errorf(hint, format, args...)}
}

// An interruption is the cause of a context that a signal cancelled.
type interruption syscall.Signal

func (interruption) Error() string { return "interrupted" }

// Main runs the command that args name, and returns the exit status. It takes the process's signals.
func Main(args []string) int {
	ctx, cancel := context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 1)
	signals.Notify(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() { cancel(interruption((<-caught).(syscall.Signal))) }()

	cmd, err := dispatch(ctx, args)
	return exitCode(ctx, cmd, err)
}

// despiteInterrupt returns a context that SIGINT does not end, and that the other signals of [Main] do, also after a SIGINT.
func despiteInterrupt(ctx context.Context) (context.Context, context.CancelFunc) {
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	caught := make(chan os.Signal, 1)
	signals.Notify(caught, syscall.SIGTERM, syscall.SIGHUP)
	if ctx.Err() != nil { // The signal came before there was anything to pass it to.
		end()
	}
	go func() {
		select {
		case <-caught:
			end()
		case <-lasting.Done():
		}
	}()
	return lasting, end
}

func exitCode(ctx context.Context, cmd command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if sig, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
		if !errors.Is(err, context.Canceled) && !errors.Is(err, sig) {
			report(err)
		}
		return 128 + int(sig)
	}
	report(err)
	if _, ok := errors.AsType[usageError](err); ok {
		return exitUsage
	}
	return max(cmd.failureStatus, exitFinding)
}

func dispatch(ctx context.Context, args []string) (command, error) {
	if len(args) > 0 && args[0] == completeVerb {
		return command{}, complete(ctx, args[1:])
	}
	if len(args) == 2 && args[0] == manVerb {
		manPage(os.Stdout, args[1])
		return command{}, nil
	}
	// -f may also come before the command's name.
	if len(args) > 2 && (args[0] == "-f" || args[0] == "--file") {
		args = slices.Concat(args[2:3], args[:2], args[3:])
	}
	if len(args) == 0 {
		overview(os.Stderr)
		return command{}, exitStatus(exitUsage)
	}
	if slices.Contains([]string{"help", "-h", "--help"}, args[0]) {
		if len(args) == 1 {
			overview(os.Stdout)
			return command{}, nil
		}
		args = []string{args[1], "--help"}
	}
	if args[0] == "--version" {
		args[0] = versionCommand.name
	}
	for _, cmd := range commands {
		if cmd.name == args[0] {
			return cmd, cmd.invoke(ctx, args[1:])
		}
	}
	return command{}, usagef(commandHint(args[0]), "unknown command %q", args[0])
}

// flags returns the command's flags and its action. The flags that all commands share are parsed into in.
func (cmd command) flags(in *invocation) (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(cmd.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	act := cmd.define(flags)
	flags.StringVarP(&in.specFile, "file", "f", "", "the spec `FILE` (default: agent.cue, here or in a directory above)")
	if cmd.onRuns {
		flags.StringVar(&in.workspaceArg, "workspace", "", "take the runs of workspace `W`: a directory, or an id from ls --all")
	}
	if cmd.takesPolicy {
		flags.StringArrayVar(&in.policies, "policy", nil, "keep to the policy in `FILE`, as well as to "+compiler.SystemPolicy)
	}
	flags.BoolVar(&in.debug, "debug", false, "say on standard error what is run and decided, and how long it takes")
	return flags, act
}

func (cmd command) invoke(ctx context.Context, args []string) error {
	var in invocation
	flags, act := cmd.flags(&in)
	err := flags.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		cmd.help(os.Stdout, flags)
		return nil
	}
	if err != nil {
		return usagef(cmd.flagHint(flags, err), "%w", err)
	}
	in.args = flags.Args()
	if dash := flags.ArgsLenAtDash(); dash >= 0 && cmd.takesRest {
		in.args, in.rest = in.args[:dash], in.args[dash:]
	}
	if len(in.args) > cmd.maxArgs {
		return usagef(cmd.argumentHint(), "unexpected argument %q", in.args[cmd.maxArgs])
	}
	if flags.Changed("workspace") && (in.workspaceArg == "" || in.specFile != "") {
		return usagef("name one workspace", "--workspace cannot be empty, nor go with -f")
	}
	if in.debug {
		in.logger = debugLogger()
		ctx = debug.With(ctx, in.logger)
	}
	defer debug.Stage(ctx, cmd.name)()
	runner.Recover(ctx, notify)
	return act(ctx, in)
}
