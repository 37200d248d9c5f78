// Package policy holds a Plan to an administrator's ceiling, which grants nothing itself.
//
// [Load] reads the policy files, and [Policy.Check] reports each violation at the
// spec's line and the policy's. What cannot be proved within the ceiling is a violation.
package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// System is the administrator's policy. Nothing in the environment moves it.
const System = "/etc/agentspec/policy.cue"

// A Policy is a ceiling on what a Plan may ask for. The zero value bounds nothing.
type Policy struct{ layers []*layer }

// A layer is one policy file. A nil list or map bounds nothing, and an empty one allows nothing.
type layer struct {
	fields
	src         *diag.Source
	egress      egress.Rules
	git         plan.GitGrants
	denied      []egress.Pattern
	secretHosts map[string][]egress.Pattern
	limits      plan.Limits
	constrained string // the last specs that met the plain CUE, as JSON
}

// fields is an evaluated #Policy.
type fields struct {
	Egress    *spec.EgressFields
	DenyHosts []string
	Git       spec.GitFields
	AWS       struct{ Services, Regions []string }
	Images    []string
	Packages  []string
	Targets   []plan.Target
	Waivers   []plan.Requirement
	Mounts    map[string]plan.Mode
	Secrets   struct {
		Names, Brokered []string
		Hosts           map[string][]string
	}
	Limits struct {
		spec.LimitFields
		Required []string
	}
	Services struct {
		Max  *int
		Root *bool
	}
	Containers struct {
		Max   *int
		Login *bool
	}
	Strict bool
	Spec   bool // whether it has plain CUE
}

// Load reads [System], if it exists, and then files. A file that cannot be read is an error.
// So is a mistake in a file, with the type [diag.List].
func Load(ctx context.Context, files ...string) (Policy, error) {
	var policy Policy
	if mayExist(System) {
		files = append([]string{System}, files...)
	}
	for _, path := range files {
		data, err := fsutil.ReadRegular(fsutil.RealPath(path), spec.MaxSize)
		if err != nil {
			err = fmt.Errorf("cannot read the policy %s: %w", path, cmp.Or(errors.Unwrap(err), err))
			if path == System {
				return Policy{}, advice.Wrap(err, "ask this machine's administrator to mend it: nothing runs without it")
			}
			return Policy{}, advice.About(advice.PolicyPath, "", err, "check its path")
		}
		l, err := compile(ctx, diag.NewSource(path, string(fsutil.DecodeText(data))))
		if err != nil {
			return Policy{}, err
		}
		policy.layers = append(policy.layers, l)
	}
	return policy, nil
}

// mayExist is false only if path is certainly absent: not behind a closed directory or a broken symlink.
func mayExist(path string) bool {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return true
	}
	_, linkErr := os.Lstat(filepath.Dir(path))
	_, err := os.Stat(filepath.Dir(path))
	return linkErr == nil && err != nil
}

// Strict reports whether any of the files says so.
func (p Policy) Strict() bool {
	return slices.ContainsFunc(p.layers, func(l *layer) bool { return l.Strict })
}

// AllowsRules reports whether every file's egress and denyHosts leave room for some rules.
func (p Policy) AllowsRules(rules egress.Rules) bool {
	return !slices.ContainsFunc(p.layers, func(l *layer) bool {
		c := &checker{layer: l, plan: &plan.Plan{Source: l.src}}
		c.hosts(rules)
		return len(c.diags) > 0
	})
}

// Empty reports whether there is no policy.
func (p Policy) Empty() bool { return len(p.layers) == 0 }

// AllowsTarget reports whether each list of targets has t.
func (p Policy) AllowsTarget(t plan.Target) bool {
	return !slices.ContainsFunc(p.layers, func(c *layer) bool { return c.Targets != nil && !slices.Contains(c.Targets, t) })
}

// DeniedHosts returns the denyHosts of all layers.
func (p Policy) DeniedHosts() (denied []egress.Pattern) {
	for _, l := range p.layers {
		denied = append(denied, l.denied...)
	}
	return denied
}

// OnlyTargets returns the part of p that holds for a sandbox of agentspec's own, which has no grants.
func (p Policy) OnlyTargets() (only Policy) {
	for _, c := range p.layers {
		only.layers = append(only.layers, &layer{fields: fields{Targets: c.Targets}, src: c.src})
	}
	return only
}

func compile(ctx context.Context, src *diag.Source) (*layer, error) {
	l := &layer{src: src, secretHosts: map[string][]egress.Pattern{}}
	result, err := eval.Decode(ctx, eval.Policy, src, &l.fields)
	if err != nil {
		return nil, err
	}
	diags := inPolicyTerms(result.Diagnostics)
	if result.JSON == nil {
		return nil, diags
	}
	if l.Egress != nil {
		rules, mirrored, mistakes := spec.CheckEgress(src, *l.Egress)
		l.egress = rules
		diags = append(diags, mistakes...)
		for f, preset := range mirrored {
			diags = append(diags, src.AtValue(f,
				fmt.Sprintf("the hosts of preset %s come from each repository's lock, so it would bound nothing", preset),
				`name the mirror, as in  egress: hosts: "mirror.example.org": private: true`))
		}
	}
	git, mistakes := spec.CheckGit(src, l.Git)
	l.git = git
	diags = append(diags, mistakes...)
	limits, mistakes := spec.CheckLimits(src, l.Limits.LimitFields)
	l.limits = limits
	diags = append(diags, mistakes...)
	parse := func(f diag.Field, hosts []string) (patterns []egress.Pattern) {
		for i, host := range hosts {
			p, err := egress.ParsePattern(host)
			if err != nil {
				diags = append(diags, src.AtValue(f.Index(i), err.Error(),
					`write a name such as "api.example.org", or a wildcard such as "*.example.org"`))
			}
			patterns = append(patterns, p)
		}
		return patterns
	}
	l.denied = parse("denyHosts", l.DenyHosts)
	for name, hosts := range l.Secrets.Hosts {
		l.secretHosts[name] = parse(diag.Field("secrets.hosts").Key(name), hosts)
	}
	return l, diags.Sorted().Err()
}

// inPolicyTerms rewords the evaluator's messages, which speak of a spec.
func inPolicyTerms(diags diag.List) diag.List {
	words := strings.NewReplacer("the spec", "the policy", "a spec", "a policy")
	for i, d := range diags {
		diags[i].Message = words.Replace(d.Message)
		diags[i].Hint = words.Replace(d.Hint)
	}
	return diags
}
