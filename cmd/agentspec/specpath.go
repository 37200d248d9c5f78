package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/specfile"
)

// withSpecFrom declares --spec-from, and returns act with that in its invocation.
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

func (in invocation) specPath() (string, error) {
	if in.specFile != "" {
		return in.specFile, nil
	}
	path, err := specfile.Find(fsutil.RealPath("."))
	return relative(path), err
}

// loadSpec compiles the spec of the work tree, or that of --spec-from.
func (in invocation) loadSpec(ctx context.Context) (*specfile.Spec, diag.List, error) {
	if in.specFrom == "" {
		path, err := in.specPath()
		if err != nil {
			return nil, nil, err
		}
		return specfile.Load(ctx, path)
	}
	path, err := in.specPathAt(ctx, in.specFrom, false)
	if err != nil {
		return nil, nil, err
	}
	return specfile.LoadAt(ctx, path, in.specFrom)
}

// specPathAt finds the nearest spec that a revision has, or with either, that it or the work tree has.
func (in invocation) specPathAt(ctx context.Context, revision string, either bool) (string, error) {
	if in.specFile != "" {
		return in.specFile, nil
	}
	rev, err := git.Resolve(ctx, fsutil.RealPath("."), revision)
	if err != nil {
		return "", err
	}
	for dir := fsutil.RealPath("."); ; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, specfile.Name)
		_, onDisk := os.Lstat(path)
		if has, err := rev.Has(ctx, path); has || err != nil || either && onDisk == nil {
			return relative(path), err
		}
		if dir == rev.Top || dir == filepath.Dir(dir) {
			return "", advice.Errorf("name another revision, or a spec with -f", "%s has no %s here or in a directory above", revision, specfile.Name)
		}
	}
}

// trustArgs returns what trust needs to be given to mean the same spec.
func (in invocation) trustArgs() (args []string) {
	if in.specFile != "" {
		args = append(args, "-f", in.specFile)
	}
	if in.specFrom != "" {
		args = append(args, "--spec-from", in.specFrom)
	}
	return args
}
