package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// withSpecFrom declares --spec-from, and returns act with the revision in its invocation.
func withSpecFrom(flags *pflag.FlagSet, act action) action {
	revision := flags.String("spec-from", "", "take the spec and its lock from git revision `REV`")
	return func(ctx context.Context, in invocation) error {
		if *revision == "" && flags.Changed("spec-from") { // an unset variable must not mean the work tree's spec
			return usagef("name a branch, tag or commit", "--spec-from is empty")
		}
		in.specFrom = *revision
		return act(ctx, in)
	}
}

// relative spells a real path as the user would from the current directory.
func relative(path string) string {
	if rel, err := filepath.Rel(fsutil.RealPath("."), path); err == nil && len(rel) <= len(path) {
		return rel
	}
	return path
}

// options returns the options for package project that the command line asks for.
func (in invocation) options() project.Options {
	return project.Options{
		Revision: in.specFrom,
		Policies: in.policies,
		Trust:    in.trust != nil && *in.trust,
		Approve:  in.askApproval,
		Notify:   in.notice,
		Progress: os.Stderr,
		Logger:   in.logger,
	}
}

func (in invocation) notice(n project.Notice) {
	if n.Message != "" {
		notify(n.Message)
	}
	in.show(n.Warnings)
}

// specPath returns the spec that the user named, or else the nearest that the work tree or --spec-from has.
func (in invocation) specPath(ctx context.Context) (string, error) {
	if in.specFile != "" {
		return in.specFile, nil
	}
	path, err := project.Find(ctx, ".", in.specFrom)
	return relative(path), err
}

func (in invocation) open(ctx context.Context) (*project.Project, error) {
	path, err := in.specPath(ctx)
	if err != nil {
		return nil, err
	}
	return project.Open(ctx, path, in.options())
}

// workspace returns the workspace that the user named, or else the one that the current directory lies in.
func (in invocation) workspace(ctx context.Context) (*project.Workspace, error) {
	switch {
	case in.workspaceArg != "":
		return project.LookupWorkspace(in.workspaceArg, in.options())
	case in.specFile == "" && in.specFrom == "":
		return project.FindWorkspace(".", in.options())
	}
	return in.workspaceOfSpec(ctx)
}

// workspaceOfSpec returns the runs and batches of the spec.
func (in invocation) workspaceOfSpec(ctx context.Context) (*project.Workspace, error) {
	path, err := in.specPath(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, advice.Wrap(err, "check the path after -f")
	}
	return project.WorkspaceOfSpec(path, in.options())
}

// runner returns the runs of the workspace, and its real path.
func (in invocation) runner(ctx context.Context) (*runner.Runner, string, error) {
	w, err := in.workspace(ctx)
	if err != nil {
		return nil, "", err
	}
	return w.Runs(), w.Dir(), nil
}

// lookupTargets finds the targets that the user named on the command line.
func lookupTargets(names ...string) ([]targets.Target, error) {
	var list []targets.Target
	for _, name := range names {
		t, err := targets.Lookup(plan.Target(name))
		if err != nil {
			return nil, usageError{err}
		}
		list = append(list, t)
	}
	return list, nil
}

// targetNames is [lookupTargets] for their names alone.
func targetNames(typed ...string) (names []plan.Target, err error) {
	list, err := lookupTargets(typed...)
	for _, t := range list {
		names = append(names, t.Name)
	}
	return names, err
}
