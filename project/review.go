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

// A Comparison says what to review.
type Comparison struct {
	// Base is the git revision that the work tree is compared with.
	Base string
	// Spec is the path of one spec. If it is empty, every spec is reviewed in the repository that holds the current directory.
	Spec string
	// Strict also counts other code and variables as wider while the only secrets are the agent's own.
	Strict bool
}

// Review says how the access of specs differs from that at a git revision. It runs nothing
// from either side, reads no secret and uses no network. A spec may be absent on one side.
func Review(ctx context.Context, c Comparison, o Options) (*Report, error) {
	ctx, end := o.begin(ctx, "review")
	defer end()
	policy, err := compiler.LoadPolicy(ctx, o.Policies...)
	if err != nil {
		return nil, err
	}
	specs := []foundSpec{{path: c.Spec, nearest: true}}
	if c.Spec == "" {
		specs, err = findAll(ctx, c.Base, o)
		if err != nil {
			return nil, err
		}
	}
	if len(specs) == 0 {
		err := fmt.Errorf("neither the work tree nor %s has a spec", c.Base)
		return nil, advice.About(advice.FindAtRevision, "", err, "name another revision, or the spec's path")
	}
	var all verdict
	for _, spec := range specs {
		r := reviewer{path: spec.path, base: c.Base, root: o.Root, policy: policy, strict: c.Strict || policy.Strict()}
		one, err := r.review(ctx)
		if err != nil {
			return nil, err
		}
		all.findings = append(all.findings, one.findings.Of(spec.path)...)
		all.violations = append(all.violations, one.violations...)
		if spec.nearest || len(one.findings) > 0 {
			all.dangers = append(all.dangers, one.dangers...)
		}
	}
	return newReport(access.NewReport(c.Base, all.findings, all.dangers), all.violations), nil
}

// A verdict is what is found of one spec, or of several.
type verdict struct {
	findings   access.Findings
	dangers    []access.Danger
	violations diag.List
}

// A reviewer compares the versions of one spec.
type reviewer struct {
	path, base, root string
	policy           compiler.Policy
	strict           bool
}

func (r reviewer) review(ctx context.Context) (v verdict, err error) {
	now, err := r.workTree(ctx)
	if err != nil {
		return v, err
	}
	v.violations = now.violations
	v.findings, err = r.sinceBase(ctx, now)
	if err != nil {
		return v, err
	}
	if now.converted {
		widened, violations, err := r.storedSinceBase(ctx)
		if err != nil {
			return v, err
		}
		v.findings = v.findings.With(widened)
		v.violations = append(v.violations, violations...)
	}
	if now.access != nil {
		v.dangers = now.access.Dangers()
	}
	return v, nil
}

// A proposal is a spec under review.
type proposal struct {
	spec       *compiler.Spec  // nil if there is none
	access     *access.Summary // likewise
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
	now, err := r.summarize(ctx, spec)
	if err != nil {
		return proposal{}, err
	}
	violations, err := r.policy.Check(ctx, spec, "")
	return proposal{spec: spec, access: &now, violations: violations}, err
}

// summarize returns a spec's access as it is in every clone, offline.
func (r reviewer) summarize(ctx context.Context, spec *compiler.Spec) (access.Summary, error) {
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
	facts := access.Facts{Path: func(path string) string { return spec.TrackedPath(ctx, path) }, Unpinned: unpinned, Strict: r.strict}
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
	findings, err := r.sinceBase(ctx, stored)
	widened := findings.Only(access.Widened)
	for i := range widened {
		if !widened[i].Before {
			widened[i].File = r.path // where a pull request shows that line
		}
	}
	return widened, stored.violations, err
}

// sinceBase compares now with the spec at the base. A spec that is absent is taken for the same one without grants.
func (r reviewer) sinceBase(ctx context.Context, proposed proposal) (access.Findings, error) {
	now := proposed.access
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
		before, invalid = r.summarize(ctx, spec)
	}
	switch {
	case now == nil:
		lost := access.Compare(before, before.Ungranted()).Only(access.Narrowed)
		return append(about(access.Narrowed, "%s is deleted", r.path), lost...), nil
	case invalid != nil:
		unproved := about(access.Widened, "it is invalid at the base, so nothing is known to be as before: %s", invalid.Error())
		return append(unproved, access.Compare(now.Ungranted(), *now)...), nil
	}
	edits, err := r.edits(ctx, proposed.spec)
	if err != nil {
		return nil, err
	}
	return append(access.Compare(before, *now), edits.findings(proposed.spec.Plan(), *now)...), nil
}
