package cli

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

var cpCommand = command{
	name:      "cp",
	arguments: "N:PATH DEST | SRC N:PATH",
	summary:   "Copy files out of a run, ignored ones too, or into it",
	example:   "agentspec cp 3:test-results /tmp",
	maxArgs:   2,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		var o runner.CopyOptions
		flags.BoolVar(&o.Overwrite, "force", false, "replace files of the host")
		flags.StringArrayVar(&o.Allow, "allow", nil, "agree to the marked files at `PATH` of the work tree")
		return func(ctx context.Context, in invocation) error { return copyFiles(ctx, in, o) }
	},
}

// cutRun splits N:PATH. An argument with a slash before its colon is a path of the host.
func cutRun(argument string) (name, path string, ok bool) {
	name, path, ok = strings.Cut(argument, ":")
	return name, path, ok && name != "" && !strings.Contains(name, "/")
}

func copyFiles(ctx context.Context, in invocation, o runner.CopyOptions) error {
	const hint = "write  agentspec cp N:PATH DEST  or  agentspec cp SRC N:PATH  with ./ before a path of the host that has a colon"
	if len(in.args) != 2 || in.args[0] == "" || in.args[1] == "" {
		return usagef(hint, "cp takes a source and a destination")
	}
	name, source, isOut := cutRun(in.args[0])
	destName, dest, isIn := cutRun(in.args[1])
	if isOut == isIn {
		return usagef(hint, "exactly one of the two paths must be in a run")
	}
	if isIn {
		name = destName
	}
	r, _, err := in.runner(ctx)
	if err != nil {
		return err
	}
	run, err := r.Find(name)
	if err != nil {
		return err
	}
	var copied runner.Copied
	where := "into run " + name
	if isIn {
		copied, err = run.CopyIn(ctx, in.args[0], dest)
	} else {
		copied, err = run.CopyOut(ctx, source, in.args[1], o)
		where = "to " + relative(copied.Path)
	}
	if err != nil {
		return err
	}
	notifyf("copied %s (%s) %s", text.Count(copied.Files, "file"), text.Size(copied.Bytes), where)
	if len(copied.Skipped) > 0 {
		notify("left out, since no symlink, special file or .git is copied: " + text.Some(copied.Skipped))
	}
	return nil
}
