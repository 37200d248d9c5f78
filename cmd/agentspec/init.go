package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/scaffold"
	"github.com/agentspec/agentspec/internal/specfile"
)

var initCommand = command{
	name: "init", arguments: "[--image IMAGE] [--agent NAME]",
	summary: "Write a commented agent.cue that fits this repository",
	example: "agentspec init --image host",
	define: func(flags *pflag.FlagSet) action {
		var o scaffold.Options
		flags.StringVar(&o.Image, "image", "", "use this `IMAGE`, and grant nothing for the repository's languages (default: from its dev container, Compose file or languages, else host)")
		flags.StringVar(&o.Agent, "agent", "", "the agent's `NAME`, or none (default: the first that is installed)")
		return func(ctx context.Context, in invocation) error {
			if in.specFile == "" {
				here := fsutil.RealPath(".")
				repo, err := git.Discover(ctx, here)
				if err != nil {
					return err
				}
				in.specFile = relative(filepath.Join(cmp.Or(repo.Top, here), specfile.Name))
			}
			if _, err := os.Lstat(in.specFile); err == nil {
				return specExists(in.specFile)
			}
			o.Dir, o.Home = fsutil.RealPath(filepath.Dir(in.specFile)), realHome()
			spec, err := scaffold.Spec(ctx, o, notify)
			if err != nil {
				return err
			}
			if err := createSpec(in.specFile, spec.Bytes()); err != nil {
				return err
			}
			showNotes(spec.Notes)
			if _, err := in.load(ctx, false); err != nil {
				return err
			}
			labelled("next", "read it, then  agentspec run  or  agentspec run -- COMMAND")
			return nil
		}
	},
}
