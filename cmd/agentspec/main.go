// Agentspec runs a coding agent in the sandbox that a repository's agent.cue describes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/signals"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner"
)

// Exit statuses, apart from those of run.
const (
	exitFinding = 1
	exitUsage   = 2
)

// A command is one verb of the command line.
type command struct {
	name, arguments, summary string
	example                  string
	maxArgs                  int  // before "--"
	takesRest                bool // arguments after "--"
	bounded                  bool // it compiles a spec, and so takes --policy
	failure                  int  // its exit status for an error, if not exitFinding

	// define declares the command's flags and returns what it does.
	define func(flags *pflag.FlagSet) action
}

type action func(ctx context.Context, in invocation) error

// An invocation is a command's arguments, less its own flags.
type invocation struct {
	specFile   string // from -f
	specFrom   string // a git revision
	policies   []string
	format     format
	args, rest []string
}

// name returns the run that the user named, or "".
func (in invocation) name() string { return strings.Join(in.args, "") }

var commands = []command{
	initCommand, importCommand, checkCommand, lockCommand, buildCommand, trustCommand, loginCommand,
	runCommand, attachCommand, execCommand, waitCommand, stopCommand, sshConfigCommand, pruneCommand,
	diffCommand, applyCommand, discardCommand, lsCommand, logCommand, allowCommand,
	reviewCommand, targetsCommand, doctorCommand, verifyCommand, schemaCommand, completionCommand,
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

// softMemoryLimit has the collector work harder before thousands of the sandbox's connections double the heap.
const softMemoryLimit = 384 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 1)
	signals.Notify(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() { cancel(interruption((<-caught).(syscall.Signal))) }()

	cmd, err := dispatch(ctx, os.Args[1:])
	os.Exit(exitCode(ctx, cmd, err))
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
	return max(cmd.failure, exitFinding)
}

func dispatch(ctx context.Context, args []string) (command, error) {
	if len(args) > 0 && args[0] == completeVerb {
		return command{}, complete(ctx, args[1:])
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
	var names []string
	for _, cmd := range commands {
		if names = append(names, cmd.name); cmd.name == args[0] {
			return cmd, cmd.invoke(ctx, args[1:])
		}
	}
	hint := "see  agentspec help"
	if guess, ok := text.Nearest(args[0], names); ok {
		hint = "did you mean  agentspec " + guess + "  ?"
	}
	return command{}, usagef(hint, "unknown command %q", args[0])
}

// flags returns the command's flags, of which the common ones are read into in, and what it does.
func (cmd command) flags(in *invocation) (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(cmd.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	act := cmd.define(flags)
	flags.StringVarP(&in.specFile, "file", "f", "", "the spec `FILE` (default: agent.cue, here or in a directory above)")
	if cmd.bounded {
		flags.StringArrayVar(&in.policies, "policy", nil, "keep to the policy in `FILE`, as well as to "+compiler.SystemPolicy)
	}
	return flags, act
}

func (cmd command) invoke(ctx context.Context, args []string) error {
	var in invocation
	flags, act := cmd.flags(&in)
	usage := strings.TrimSpace("agentspec " + cmd.name + " " + cmd.arguments)
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		fmt.Printf("%s.\n\nUsage:\n  %s\n\nFlags:\n%s\nExample:\n  %s\n", cmd.summary, usage, flags.FlagUsages(), cmd.example)
		return nil
	} else if err != nil {
		return usagef(flagHint(flags, err, usage), "%w", err)
	}
	in.args = flags.Args()
	if dash := flags.ArgsLenAtDash(); dash >= 0 && cmd.takesRest {
		in.args, in.rest = in.args[:dash], in.args[dash:]
	}
	if len(in.args) > cmd.maxArgs {
		return usagef("usage:  "+usage, "unexpected argument %q", in.args[cmd.maxArgs])
	}
	runner.Recover(ctx, notify)
	return act(ctx, in)
}

func flagHint(flags *pflag.FlagSet, err error, usage string) string {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if guess, ok := text.Nearest(unknown.GetSpecifiedName(), names); ok {
			return "did you mean --" + guess + "?"
		}
	}
	if strings.Contains(usage, "[-- COMMAND") {
		return "put -- before the command:  " + usage
	}
	return "usage:  " + usage
}

func overview(w io.Writer) {
	fmt.Fprint(w, "agentspec runs a coding agent in the sandbox that agent.cue describes, and brings back a diff.\n\nCommands:\n")
	for _, cmd := range commands {
		fmt.Fprintf(w, "  %-10s %s\n", cmd.name, cmd.summary)
	}
	fmt.Fprint(w, "\nagentspec help COMMAND  shows a command's flags and an example.\n")
}
