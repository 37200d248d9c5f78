package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/text"
)

const purpose = "runs a coding agent in the sandbox that agent.cue describes, and brings back a diff"

// A group is the commands under one heading of the help.
type group struct {
	title    string
	commands []command
}

var groups = []group{
	{"Write the spec", []command{initCommand, importCommand, checkCommand, lockCommand, buildCommand}},
	{"Decide on access", []command{trustCommand, allowCommand, denyCommand, suggestCommand, reviewCommand, loginCommand}},
	{"Run", []command{runCommand, lsCommand, topCommand, logCommand, attachCommand, execCommand, waitCommand, stopCommand, sshConfigCommand, mcpCommand}},
	{"Take the changes", []command{
		diffCommand, checkpointsCommand, applyCommand, undoCommand, cpCommand, discardCommand, adoptCommand, pruneCommand,
	}},
	{"This installation", []command{
		doctorCommand, verifyCommand, targetsCommand, schemaCommand, completionCommand, versionCommand,
	}},
}

var commands = func() (all []command) {
	for _, g := range groups {
		all = append(all, g.commands...)
	}
	return all
}()

func overview(w io.Writer) {
	fmt.Fprintf(w, "agentspec %s.\n", purpose)
	for _, g := range groups {
		fmt.Fprintf(w, "\n%s:\n", g.title)
		for _, cmd := range g.commands {
			fmt.Fprintf(w, "  %-11s  %s\n", cmd.name, cmd.summary)
		}
	}
	fmt.Fprint(w,
		"\nTo start:  agentspec init  then  agentspec run\nagentspec help COMMAND  shows a command's flags and an example.\n")
}

func (cmd command) usage() string {
	return strings.TrimSpace("agentspec " + cmd.name + " " + cmd.arguments)
}

func (cmd command) help(w io.Writer, flags *pflag.FlagSet) {
	fmt.Fprintf(w, "%s.\n\nUsage:\n  %s\n\nFlags:\n%s\nExample:\n  %s\n",
		cmd.summary, cmd.usage(), flags.FlagUsages(), cmd.example)
}

// synonyms are what other tools call a command. They are only suggested.
var synonyms = map[string]string{
	"list":     "ls",
	"ps":       "ls",
	"status":   "ls",
	"logs":     "log",
	"rm":       "discard",
	"remove":   "discard",
	"delete":   "discard",
	"kill":     "stop",
	"start":    "run",
	"up":       "run",
	"shell":    "exec",
	"validate": "check",
	"vet":      "check",
	"compile":  "build",
	"approve":  "trust",
	"block":    "deny",
	"copy":     "cp",
	"clean":    "prune",
	"revert":   "undo",
}

func commandHint(name string) string {
	var names []string
	for _, cmd := range commands {
		names = append(names, cmd.name)
	}
	guess, ok := synonyms[name]
	if !ok {
		guess, ok = text.Nearest(name, names)
	}
	if !ok {
		return "see  agentspec help"
	}
	return "did you mean  agentspec " + guess + "  ?"
}

func (cmd command) flagHint(flags *pflag.FlagSet, err error) string {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		// A long flag with one dash reads as a row of short ones.
		for _, typed := range []string{unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()} {
			typed, _, _ = strings.Cut(typed, "=")
			if guess, ok := text.Nearest(typed, names); ok && len(typed) > 1 {
				return "did you mean --" + guess + "?"
			}
		}
	}
	return cmd.argumentHint()
}

func (cmd command) argumentHint() string {
	if strings.Contains(cmd.arguments, "[-- COMMAND") {
		return "put -- before the command, as in  agentspec " + cmd.name + " -- ls -l"
	}
	return "usage:  " + cmd.usage()
}
