package compiler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
)

// SystemPolicy is the administrator's policy. Nothing in the environment moves it.
const SystemPolicy = "/etc/agentspec/policy.cue"

// A Policy is a ceiling on what a Plan may ask for. The zero value bounds nothing.
type Policy struct{ layers []*ceiling }

// A ceiling is one policy file. A nil list or map bounds nothing, and an empty one allows nothing.
type ceiling struct {
	policyFields
	src         *diag.Source
	egress      egress.Policy
	denied      []egress.Pattern
	secretHosts map[string][]egress.Pattern
	limits      plan.Limits
	constrained string // the last specs that met the plain CUE, as JSON
}

type policyFields struct {
	Egress    *egressFields
	DenyHosts []string
	Images    []string
	Targets   []plan.Target
	Waivers   []plan.Feature
	Mounts    map[string]plan.Mode
	Secrets   struct {
		Names, Brokered []string
		Hosts           map[string][]string
	}
	Limits struct {
		limitFields
		Required []string
	}
	Spec bool // whether it has plain CUE
}

// LoadPolicy reads [SystemPolicy], if there is one, and files on top of it. One that
// cannot be read is an error, and so is a mistake in one, of type [diag.List].
func LoadPolicy(ctx context.Context, files ...string) (Policy, error) {
	var policy Policy
	if mayExist(SystemPolicy) {
		files = append([]string{SystemPolicy}, files...)
	}
	for _, path := range files {
		data, err := fsutil.ReadRegular(fsutil.RealPath(path), maxSpecSize)
		if err != nil {
			hint := "check the path after --policy"
			if path == SystemPolicy {
				hint = "ask this machine's administrator to mend it: nothing runs without it"
			}
			return Policy{}, advice.Errorf(hint, "cannot read the policy %s: %w", path, cmp.Or(errors.Unwrap(err), err))
		}
		layer, err := compilePolicy(ctx, diag.NewSource(path, string(fsutil.DecodeText(data))))
		if err != nil {
			return Policy{}, err
		}
		policy.layers = append(policy.layers, layer)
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

// Empty reports whether there is no policy.
func (p Policy) Empty() bool { return len(p.layers) == 0 }

// AllowsTarget reports whether each list of targets has t.
func (p Policy) AllowsTarget(t plan.Target) bool {
	return !slices.ContainsFunc(p.layers, func(c *ceiling) bool { return c.Targets != nil && !slices.Contains(c.Targets, t) })
}

// OnlyTargets returns the part of p that holds for a sandbox of agentspec's own, which has no grants.
func (p Policy) OnlyTargets() (only Policy) {
	for _, c := range p.layers {
		only.layers = append(only.layers, &ceiling{policyFields: policyFields{Targets: c.Targets}, src: c.src})
	}
	return only
}

func compilePolicy(ctx context.Context, src *diag.Source) (*ceiling, error) {
	result, err := eval.Run(ctx, eval.Policy, src)
	if err != nil {
		return nil, err
	}
	maps.Copy(src.Places, result.Places)
	p, c := &ceiling{src: src, secretHosts: map[string][]egress.Pattern{}}, &checker{src: src, diags: inPolicyTerms(result.Diagnostics)}
	if result.Spec == nil {
		return nil, c.diags
	}
	if err := json.Unmarshal(result.Spec, &p.policyFields); err != nil {
		return nil, fmt.Errorf("decoding the evaluated policy: %w", err)
	}
	if result.Presets != nil {
		if err := json.Unmarshal(result.Presets, &c.presets); err != nil {
			return nil, fmt.Errorf("decoding the presets: %w", err)
		}
	}
	if p.Egress != nil {
		c.egress(scope{rules: &p.egress, env: map[string]string{}}, *p.Egress)
	}
	for _, preset := range c.mirrored {
		c.report(src.AtValue(preset.field, fmt.Sprintf("the hosts of preset %s come from each repository's lock, so it would bound nothing", preset.name),
			`name the mirror, as in  egress: hosts: "mirror.example.org": private: true`))
	}
	p.denied, p.limits = c.patternList("denyHosts", p.DenyHosts), c.limits(p.Limits.limitFields)
	for name, hosts := range p.Secrets.Hosts {
		p.secretHosts[name] = c.patternList(diag.Field("secrets.hosts").Key(name), hosts)
	}
	return p, c.diags.Err()
}

func (c *checker) patternList(f diag.Field, hosts []string) (patterns []egress.Pattern) {
	for i, host := range hosts {
		p, err := egress.ParsePattern(host)
		if err != nil {
			c.report(c.src.AtValue(f.Index(i), err.Error(), `write a name such as "api.example.org", or a wildcard such as "*.example.org"`))
		}
		patterns = append(patterns, p)
	}
	return patterns
}

// inPolicyTerms rewords the evaluator's messages, which speak of a spec.
func inPolicyTerms(diags diag.List) diag.List {
	words := strings.NewReplacer("the spec", "the policy", "a spec", "a policy")
	for i, d := range diags {
		diags[i].Message, diags[i].Hint = words.Replace(d.Message), words.Replace(d.Hint)
	}
	return diags
}
