package cli

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
)

var allowCommand = command{
	name:        "allow",
	arguments:   "HOST[:PORT]|URL|PRESET [--run N|--me]",
	summary:     "Let the agent reach a host or read a URL: in the spec, in one run, or for you alone",
	example:     "agentspec allow --run 3 https://docs.example.org/guide",
	maxArgs:     1,
	takesPolicy: true,
	onRuns:      true,
	define: func(flags *pflag.FlagSet) action {
		run := flags.String("run", "", "allow it to run `N` alone, and to its resumes and forks")
		me := flags.Bool("me", false, "allow it to your own runs in this directory, in your config.cue")
		return func(ctx context.Context, in invocation) error {
			if len(in.args) == 0 {
				return usagef("for example:  agentspec allow api.example.org", "allow needs a host, a URL or a preset")
			}
			grant, err := compiler.ParseGrant(in.args[0])
			if err != nil {
				return usageError{err}
			}
			if grant.Preset == "" {
				warnOfMisspeltPreset(in.args[0])
			}
			switch {
			case flags.Changed("run") && (*run == "" || *me): // An unset variable must not mean the spec.
				return usagef("name one run, or allow it to all of yours with --me", "--run cannot be empty, nor go with --me")
			case *run != "":
				return allowRun(ctx, in, *run)
			case in.workspaceArg != "":
				return usagef("name a spec with -f", "--workspace needs --run")
			case *me:
				return allowInFile(ctx, in, (*project.Project).AllowForUser)
			}
			return allowInFile(ctx, in, (*project.Project).AllowInSpec)
		}
	},
}

// warnOfMisspeltPreset does not refuse, since a host on a private network may have a name with no dot.
func warnOfMisspeltPreset(host string) {
	if strings.ContainsAny(host, ".:") {
		return
	}
	if preset, ok := text.Nearest(host, presetNames()); ok {
		notifyf("%s is no preset, so it is taken for a host; did you mean %s?", host, preset)
	}
}

func allowRun(ctx context.Context, in invocation, name string) error {
	w, err := in.workspace(ctx)
	if err != nil {
		return err
	}
	allowed, err := w.AllowRun(ctx, name, in.args[0])
	if err != nil {
		return err
	}
	notify("the agent may now " + allowed.Text)
	if len(allowed.Running) > 0 {
		details(1, "in effect in run "+name+" alone, and in its resumes and forks")
	} else {
		details(1, "in effect when run "+name+" is resumed")
	}
	return nil
}

func allowInFile(
	ctx context.Context, in invocation, allow func(*project.Project, context.Context, string) (project.Allowed, error),
) error {
	p, err := in.open(ctx)
	if err != nil {
		return err
	}
	allowed, err := allow(p, ctx, in.args[0])
	if allowed.Text == "" {
		return err
	}
	notify("the agent may now " + allowed.Text)
	if allowed.Edited != "" {
		details(1, "added to "+allowed.Edited)
	}
	if allowed.Stale {
		labelled("next", in.buildLine()+"  to bring the artifacts up to date")
	}
	if len(allowed.Running) > 0 {
		details(1, "in effect in "+runsNamed(allowed.Running))
	}
	return err
}
