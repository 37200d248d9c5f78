package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	maxSteps  = 256
	maxCaches = 64
)

type phaseFields struct {
	Features map[string]map[string]feature.Value
	Run      []string
	Egress   EgressFields
	Secrets  map[string]secretFields
	Inputs   []string
	ShellEnv plan.ShellEnv
	loginFields
}

// loginFields are the grants that use what the user is logged in to on the host.
type loginFields struct {
	Git    GitFields
	AWS    *awsFields
	GCloud *gcloudFields
}

// A scope is a part of a Plan with egress and secrets of its own.
type scope struct {
	base    diag.Field // the field that holds them in the spec; empty for the run itself
	rules   *egress.Rules
	secrets *[]plan.Secret
	env     map[string]string // the variables that presets set for their package managers
}

func runScope(p *plan.Plan) scope { return scope{"", &p.Egress, &p.Secrets, p.PresetEnv} }

func (c *checker) phase(p *plan.Plan, phase *plan.Phase, f diag.Field, in phaseFields) {
	*phase = plan.Phase{
		Features: c.features(f.Key("features"), in.Features),
		Run:      in.Run,
		Egress:   egress.Rules{},
		Env:      map[string]string{},
	}
	if len(in.Run) > maxSteps {
		c.report(c.src.AtLabel(f.Key("run"), fmt.Sprintf("there are more than %d steps", maxSteps), "move them to a script"))
	}
	for i, step := range in.Run {
		c.argument(f.Key("run").Index(i), step)
	}
	if len(in.Run) > 0 {
		phase.Inputs = in.Inputs
		phase.ShellEnv = in.ShellEnv
		c.patterns(f.Key("inputs"), in.Inputs)
	}
	s := scope{f, &phase.Egress, &phase.Secrets, phase.Env}
	c.egress(s, in.Egress)
	phase.Git = c.git(f.Key("git"), in.Git)
	c.clouds(s, in.loginFields)
	c.secrets(p, s, in.Secrets)
	sortSecrets(phase.Secrets)
}

func (c *checker) caches(p *plan.Plan, paths []string) {
	const field = diag.Field("caches")
	if len(paths) > maxCaches {
		c.report(c.src.AtLabel(field, fmt.Sprintf("there are more than %d caches", maxCaches),
			"name a directory that holds several of them"))
		return
	}
	for i, written := range paths {
		dir := cleanPath(written)
		problem, hint := badMountPath(dir)
		overlaps := func(other string) bool { return fsutil.Overlap(dir, other) }
		overlapsMount := func(m plan.Mount) bool { return overlaps(m.Path) }
		if slices.ContainsFunc(p.Caches, overlaps) || slices.ContainsFunc(p.Mounts, overlapsMount) {
			problem = "it overlaps another cache or a mount"
			hint = "remove one"
		}
		if problem != "" {
			c.report(c.src.AtValue(field.Index(i), fmt.Sprintf("cannot keep a cache at %q: %s", written, problem),
				strings.Replace(hint, mountExample, `caches: ["~/.cache"]`, 1)))
		}
		p.Caches = append(p.Caches, dir)
	}
}
