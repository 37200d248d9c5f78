package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/internal/scaffold"
)

var initCommand = command{
	name: "init", arguments: "[--image IMAGE]",
	summary: "Write a commented agent.cue that fits this repository",
	example: "agentspec init --image docker.io/library/golang:1.26",
	define: func(flags *pflag.FlagSet) action {
		image := flags.String("image", "host", "the sandbox's `IMAGE`")
		return func(ctx context.Context, in invocation) error {
			path := in.specFile
			if path == "" {
				here := fsutil.RealPath(".")
				repo, err := git.Discover(ctx, here)
				if err != nil {
					return err
				}
				path = relative(filepath.Join(cmp.Or(repo.Top, here), compiler.FileName))
			}
			err := fsutil.Create(path, strings.NewReader(scaffold.Spec(filepath.Dir(path), *image)), 0o644)
			if errors.Is(err, fs.ErrExist) {
				return advice.Errorf("edit it, or remove it to start again", "%s exists already", path)
			} else if err != nil {
				return err
			}
			notifyf("wrote %s", path)
			in.specFile = path
			if _, err := in.load(ctx, false); err != nil {
				return err
			}
			labelled("next", "agentspec run  for a shell in the sandbox, or  agentspec run -- COMMAND")
			return nil
		}
	},
}
