package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/annotate"
	"github.com/agentspec/agentspec/internal/base/text"
)

type buildFlags struct {
	targets      []string
	out, bundle  string
	check, trust bool
	all          bool
}

var buildCommand = command{
	name:        "build",
	arguments:   "[--target T]... [--out DIR] [--check] [--all] [--bundle DIR]",
	summary:     "Write each target's native configuration, for review",
	example:     "agentspec build --target gvisor",
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		var f buildFlags
		flags.StringSliceVar(&f.targets, "target", nil, "build for target `T` (default: the spec's targets)")
		flags.StringVar(&f.out, "out", "", "write to `DIR`/T in place of .agentspec/T")
		flags.BoolVar(&f.check, "check", false, "write nothing, and fail if the artifacts are stale")
		flags.BoolVar(&f.all, "all", false, "take each agent.cue in the repository, and each other spec that has been built")
		flags.StringVar(&f.bundle, "bundle", "", "write to `DIR` a complete bundle that the stock runtime runs by itself")
		flags.BoolVar(&f.trust, "trust", false, "approve the spec's grants for this bundle only")
		return withFormat(flags, f.build, textFormat, githubFormat)
	},
}

func (f *buildFlags) build(ctx context.Context, in invocation) error {
	if !f.all {
		return f.buildOne(ctx, in)
	}
	if in.specFile != "" || f.out != "" || f.bundle != "" {
		return usagef("for example:  agentspec build --check --all", "--all takes none of --file, --out and --bundle")
	}
	paths, err := project.FindAll(ctx, in.options())
	if err != nil {
		return err
	}
	all := &advice.Error{Hint: "write them anew with  agentspec build --all  and commit them"}
	for _, path := range paths {
		in.specFile = path
		err := f.buildOne(ctx, in)
		stale, isStale := errors.AsType[*project.StaleError](err)
		if err != nil && !isStale {
			return err
		}
		if !isStale {
			continue
		}
		all.Err = errors.New(stale.Error())
		for _, file := range stale.Files {
			all.Details = append(all.Details, file.Path+" "+file.Problem)
		}
	}
	if all.Err != nil {
		return all
	}
	return nil
}

func (f *buildFlags) buildOne(ctx context.Context, in invocation) error {
	names, err := targetNames(f.targets...)
	if err != nil {
		return err
	}
	if f.bundle != "" {
		if len(names) != 1 || f.check || f.out != "" {
			return usagef("for example:  agentspec build --target runc --bundle DIR",
				"--bundle takes one --target, and neither --check nor --out")
		}
		in.trust = &f.trust
	}
	p, err := in.open(ctx)
	if err != nil {
		return err
	}
	build := project.Build{Targets: names, Out: f.out}
	switch {
	case f.bundle != "":
		return writeBundle(ctx, p, names[0], f.bundle)
	case f.check:
		return in.showStale(p.CheckBuild(ctx, build))
	}
	return p.Build(ctx, build)
}

// buildLine returns the command that builds the spec of this invocation.
func (in invocation) buildLine() string {
	if in.specFile == "" {
		return "agentspec build"
	}
	return "agentspec build -f " + text.Shell(in.specFile)
}

func writeBundle(ctx context.Context, p *project.Project, target plan.Target, dir string) error {
	command, err := p.Bundle(ctx, target, dir)
	if err != nil {
		return err
	}
	labelled("next", "cd "+text.Shell(dir)+" && "+text.ShellLine(command))
	return nil
}

// showStale prints how the artifacts differ, if err says that they do, and returns what is left to report.
func (in invocation) showStale(err error) error {
	stale, ok := errors.AsType[*project.StaleError](err)
	if !ok {
		return err
	}
	for _, f := range stale.Files {
		if in.format == githubFormat {
			lines := append([]string{f.Path + " " + f.Problem}, f.Patch...)
			fmt.Println(annotate.Annotation{
				Level: annotate.Error,
				File:  f.Path,
				Line:  f.Line,
				Title: "stale artifact",
				Lines: lines,
			})
			continue
		}
		for _, line := range f.Patch {
			fmt.Println(palette(os.Stdout).Paint(patchStyles[line[0]], text.Escape(line)))
		}
	}
	if in.format == githubFormat {
		return &project.StaleError{} // each file has had its own annotation
	}
	return err
}

// patchStyles holds the style of a line of a diff, by its first byte.
var patchStyles = map[byte]text.Style{'-': text.Red, '+': text.Green, '@': text.Cyan}
