package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/policy"
	"github.com/agentspec/agentspec/internal/specfile"
)

// exitWidened is review's status when the agent can do something that it could not.
const exitWidened = 3

var reviewCommand = command{
	name: "review", arguments: "BASE [--format text|markdown|json|github]",
	summary: "Say how the agent's access differs from that at a git revision",
	example: "agentspec review origin/main",
	maxArgs: 1,
	bounded: true,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "the same as --format json")
		return withFormat(flags, func(ctx context.Context, in invocation) error {
			if *asJSON {
				in.format = jsonFormat
			}
			return review(ctx, in)
		}, textFormat, markdownFormat, jsonFormat, githubFormat)
	},
}

func review(ctx context.Context, in invocation) error {
	base := in.name()
	if base == "" {
		return usagef("for example:  agentspec review origin/main", "review needs the revision to compare with")
	}
	ceiling, err := policy.Load(ctx, in.policies...)
	if err != nil {
		return err
	}
	path, err := in.specPathAt(ctx, base, true)
	if err != nil {
		return err
	}
	now, err := present(ctx, path, ceiling)
	if err != nil {
		return err
	}
	findings, err := sinceBase(ctx, path, base, now.access)
	if err != nil {
		return err
	}
	diags := now.violations
	if now.converted {
		stored, violations, err := storedSinceBase(ctx, path, base, ceiling)
		if err != nil {
			return err
		}
		findings = findings.With(stored)
		diags = append(diags, violations...)
	}
	var dangers []access.Danger
	if now.access != nil {
		dangers = now.access.Dangers()
	}
	report := access.NewReport(base, findings, dangers)
	if err := printReport(report, in.format); err != nil {
		return err
	}
	if diags.Err() != nil {
		return diags
	} else if report.Widened {
		return exitStatus(exitWidened)
	}
	return nil
}

// summary returns a spec's access as it is in every clone, offline.
func summary(ctx context.Context, spec *specfile.Spec) (access.Summary, error) {
	unpinned, err := spec.PinKnown(ctx)
	if err != nil {
		return access.Summary{}, err
	}
	submodules, err := spec.Submodules(ctx)
	if err != nil {
		return access.Summary{}, err
	}
	tracked := func(path string) string { return spec.TrackedPath(ctx, path) }
	return access.Summarize(spec.Plan, access.Facts{Path: tracked, Unpinned: unpinned, Submodules: submodules}), nil
}

// A proposal is a spec under review.
type proposal struct {
	access     *access.Summary // nil if there is no spec
	violations diag.List       // of the policy
	converted  bool            // git stores other bytes than the work tree has
}

// present returns the work tree's spec.
func present(ctx context.Context, path string, ceiling policy.Policy) (proposal, error) {
	spec, diags, err := specfile.Load(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return proposal{}, nil
	} else if err := cmp.Or(err, diags.Err()); err != nil {
		return proposal{}, err
	}
	now, err := propose(ctx, spec, ceiling)
	if err != nil {
		return proposal{}, err
	}
	now.converted, err = spec.Converted(ctx)
	return now, err
}

func propose(ctx context.Context, spec *specfile.Spec, ceiling policy.Policy) (proposal, error) {
	now, err := summary(ctx, spec)
	if err != nil {
		return proposal{}, err
	}
	d, _ := dirs.Find() // without a home, "~/" is "/" to spec and policy alike
	violations, err := ceiling.Check(ctx, spec, d.Home, "")
	return proposal{access: &now, violations: violations}, err
}

// storedSinceBase reviews the spec as HEAD stores it, which is what --spec-from would run.
func storedSinceBase(ctx context.Context, path, base string, ceiling policy.Policy) (access.Findings, diag.List, error) {
	spec, diags, err := specfile.LoadAt(ctx, path, "HEAD")
	if errors.Is(err, fs.ErrNotExist) || err == nil && diags.Err() != nil {
		return nil, nil, nil // nothing can be run from it
	} else if err != nil {
		return nil, nil, err
	}
	stored, err := propose(ctx, spec, ceiling)
	if err != nil {
		return nil, nil, err
	}
	findings, err := sinceBase(ctx, path, base, stored.access)
	widened := findings.Only(access.Widened)
	for i := range widened {
		if !widened[i].Before {
			widened[i].File = path // where a pull request shows that line
		}
	}
	return widened, stored.violations, err
}

// sinceBase compares now with the spec at a revision. A spec that is absent is taken for the same one without grants.
func sinceBase(ctx context.Context, path, base string, now *access.Summary) (access.Findings, error) {
	about := func(change access.Change, format string, words ...string) access.Findings {
		return access.Findings{{Change: change, Kind: "spec", Text: access.Say(format, words...), Place: access.Place{File: path}}}
	}
	spec, diags, err := specfile.LoadAt(ctx, path, base)
	switch {
	case errors.Is(err, fs.ErrNotExist) && now == nil:
		return nil, advice.Errorf("check the path after -f", "neither the work tree nor %s has %s", base, path)
	case errors.Is(err, fs.ErrNotExist):
		return append(about(access.Changed, "%s is new", path), access.Compare(now.Ungranted(), *now)...), nil
	case err != nil:
		return nil, err
	}
	var before access.Summary
	if err = diags.Err(); err == nil {
		before, err = summary(ctx, spec)
	}
	switch {
	case now == nil:
		return append(about(access.Narrowed, "%s is deleted", path), access.Compare(before, before.Ungranted()).Only(access.Narrowed)...), nil
	case err != nil:
		invalid := about(access.Widened, "it is invalid at the base, so nothing is known to be as before: %s", err.Error())
		return append(invalid, access.Compare(now.Ungranted(), *now)...), nil
	}
	return access.Compare(before, *now), nil
}

func printReport(report access.Report, f format) (err error) {
	switch f {
	case jsonFormat:
		return printJSON(report)
	case markdownFormat:
		_, err = fmt.Print(report.Markdown())
		return err
	case githubFormat:
		for _, a := range report.Annotations() {
			fmt.Println(a)
		}
	default:
		_, err = fmt.Print(report.Text(palette(os.Stdout)))
	}
	notify(report.Verdict().String())
	return err
}
