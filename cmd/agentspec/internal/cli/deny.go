package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/egress"
)

var denyCommand = command{
	name:      "deny",
	arguments: "HOST [--run N]",
	summary:   "Take a host back from the runs that are going on, and cut its connections",
	example:   "agentspec deny api.example.org --run 3",
	maxArgs:   1,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		run := flags.String("run", "", "take it from run `N` alone, which may have ended")
		return func(ctx context.Context, in invocation) error {
			if len(in.args) == 0 {
				return usagef("for example:  agentspec deny api.example.org", "deny needs a host")
			}
			if flags.Changed("run") && *run == "" {
				return usagef("name one run, or leave it out", "--run is empty")
			}
			hosts, err := hostsToDeny(in.args[0])
			if err != nil {
				return err
			}
			w, err := in.workspace(ctx)
			if err != nil {
				return err
			}
			names, err := w.Deny(ctx, *run, hosts)
			if len(names) > 0 {
				notifyf("%s can no longer reach %s, on any port", runsNamed(names), hosts)
				details(1, "that holds for resumes and forks; a new run has what the spec allows")
			}
			return err
		}
	},
}

// hostsToDeny reads a pattern, or takes the host from what allow takes.
func hostsToDeny(typed string) (egress.Pattern, error) {
	g, err := compiler.ParseGrant(typed)
	if g.Preset != "" {
		return "", usagef("name each of its hosts, which  agentspec log  shows", "%s is a preset, and not a host", typed)
	}
	if hosts, patternErr := egress.ParsePattern(typed); patternErr == nil { // Some that cannot be allowed can be denied.
		return hosts, nil
	}
	if err != nil {
		return "", usagef(`write a name such as api.example.org, or a wildcard such as '*.example.org'`, "%v", err)
	}
	return g.Host, nil
}
