package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// Review says how the access of the spec at path differs from that at the git revision base. It runs nothing
// from either side, reads no secret and uses no network. The spec may be absent on one side.
func Review(ctx context.Context, path, base string, o Options) (*Report, error) {
	ctx, end := o.begin(ctx, "review")
	defer end()
	policy, err := compiler.LoadPolicy(ctx, o.Policies...)
	if err != nil {
		return nil, err
	}
	r := reviewer{path: path, base: base, root: o.Root, policy: policy}
	now, err := r.workTree(ctx)
	if err != nil {
		return nil, err
	}
	findings, err := r.sinceBase(ctx, now.access)
	if err != nil {
		return nil, err
	}
	if now.converted {
		widened, violations, err := r.storedSinceBase(ctx)
		if err != nil {
			return nil, err
		}
		findings = findings.With(widened)
		now.violations = append(now.violations, violations...)
	}
	var dangers []access.Danger
	if now.access != nil {
		dangers = now.access.Dangers()
	}
	return newReport(access.NewReport(base, findings, dangers), now.violations), nil
}

// A reviewer compares the versions of one spec.
type reviewer struct {
	path, base, root string
	policy           compiler.Policy
}

// A proposal is a spec under review.
type proposal struct {
	access     *access.Summary // nil if there is no spec
	violations diag.List       // of the policy
	converted  bool            // git stores other bytes than the work tree has
}

func (r reviewer) open(ctx context.Context, revision string) (*compiler.Spec, diag.List, error) {
	return compiler.Open(ctx, r.path, compiler.Options{Revision: revision, Root: r.root})
}

func (r reviewer) workTree(ctx context.Context) (proposal, error) {
	spec, diags, err := r.open(ctx, "")
	if errors.Is(err, fs.ErrNotExist) {
		return proposal{}, nil
	} else if err := cmp.Or(err, diags.Err()); err != nil {
		return proposal{}, err
	}
	now, err := r.propose(ctx, spec)
	if err != nil {
		return proposal{}, err
	}
	now.converted, err = spec.Converted(ctx)
	return now, err
}

func (r reviewer) propose(ctx context.Context, spec *compiler.Spec) (proposal, error) {
	now, err := summarize(ctx, spec)
	if err != nil {
		return proposal{}, err
	}
	violations, err := r.policy.Check(ctx, spec, "")
	return proposal{access: &now, violations: violations}, err
}

// summarize returns a spec's access as it is in every clone, offline.
func summarize(ctx context.Context, spec *compiler.Spec) (access.Summary, error) {
	unpinned, err := spec.PinKnown(ctx)
	if err != nil {
		return access.Summary{}, err
	}
	// A lock can keep quiet about a login, so any package but a preset's may take one.
	for _, p := range access.DemandsOf(spec.Plan()).Packages {
		if private := (plan.Private{Registry: plan.NPMRegistry, Name: p.Name, Field: p.Field}); !spec.MayUseLogin(private) {
			spec.Plan().Private = append(spec.Plan().Private, private)
		}
	}
	submodules, err := spec.Submodules(ctx)
	if err != nil {
		return access.Summary{}, err
	}
	facts := access.Facts{Path: func(path string) string { return spec.TrackedPath(ctx, path) }, Unpinned: unpinned}
	for _, s := range submodules {
		facts.Submodules = append(facts.Submodules, access.Submodule(s))
	}
	return access.Summarize(spec.Plan(), facts), nil
}

// storedSinceBase reviews the spec as HEAD stores it, which is what a run from that revision would have.
func (r reviewer) storedSinceBase(ctx context.Context) (access.Findings, diag.List, error) {
	spec, _, err := r.open(ctx, "HEAD")
	if errors.Is(err, fs.ErrNotExist) || err == nil && spec == nil {
		return nil, nil, nil // nothing can be run from it
	} else if err != nil {
		return nil, nil, err
	}
	stored, err := r.propose(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	findings, err := r.sinceBase(ctx, stored.access)
	widened := findings.Only(access.Widened)
	for i := range widened {
		if !widened[i].Before {
			widened[i].File = r.path // where a pull request shows that line
		}
	}
	return widened, stored.violations, err
}

// sinceBase compares now with the spec at the base. A spec that is absent is taken for the same one without grants.
func (r reviewer) sinceBase(ctx context.Context, now *access.Summary) (access.Findings, error) {
	about := func(change access.Change, format string, words ...string) access.Findings {
		return access.Findings{{Change: change, Kind: "spec", Text: access.Say(format, words...), Place: access.Place{File: r.path}}}
	}
	spec, diags, err := r.open(ctx, r.base)
	switch {
	case errors.Is(err, fs.ErrNotExist) && now == nil:
		return nil, advice.About(advice.CheckPath, "", fmt.Errorf("neither the work tree nor %s has %s", r.base, r.path), "check the path")
	case errors.Is(err, fs.ErrNotExist):
		return append(about(access.Changed, "%s is new", r.path), access.Compare(now.Ungranted(), *now)...), nil
	case err != nil:
		return nil, err
	}
	var before access.Summary
	invalid := diags.Err()
	if invalid == nil {
		before, invalid = summarize(ctx, spec)
	}
	switch {
	case now == nil:
		lost := access.Compare(before, before.Ungranted()).Only(access.Narrowed)
		return append(about(access.Narrowed, "%s is deleted", r.path), lost...), nil
	case invalid != nil:
		unproved := about(access.Widened, "it is invalid at the base, so nothing is known to be as before: %s", invalid.Error())
		return append(unproved, access.Compare(now.Ungranted(), *now)...), nil
	}
	return access.Compare(before, *now), nil
}
