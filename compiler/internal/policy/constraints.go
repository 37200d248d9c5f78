package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
)

type object = map[string]any

// constraints holds the Plan to the policy's plain CUE. It is the Plan that is unified,
// not the spec's text, so that nothing which was added to it afterwards escapes.
func (c *checker) constraints(ctx context.Context, target plan.Target) error {
	if !c.Spec {
		return nil
	}
	// A host can have several rules, its own and a preset's, and a spec's shape has room for one.
	var specs []object
	for more := true; more; {
		r := &specRenderer{checker: c, nth: len(specs)}
		specs = append(specs, r.spec(target))
		more = r.more
	}
	all := slices.Clone(specs)
	for _, s := range c.plan.Services {
		all = append(all, asService(specs, s.Name)...)
	}
	for _, image := range c.containerImages() {
		all = append(all, asContainer(specs, image.Name)...)
	}
	key, err := json.Marshal(all)
	if err != nil || string(key) == c.constrained {
		return err
	}
	broken, err := eval.Constrain(ctx, c.src, all)
	switch {
	case err != nil:
		return err
	case len(broken) == 0:
		c.constrained = string(key)
	case len(all) == len(specs):
		c.reportBroken(broken, "")
	default:
		return c.blameSandboxes(ctx, specs)
	}
	return nil
}

// reportBroken reports the constraints that a rendered spec breaks. service is the field of the one whose access it had, if any.
func (c *checker) reportBroken(broken diag.List, service diag.Field) {
	for _, d := range broken {
		if d.Field == "" && d.Source == "" { // the policy itself is at fault
			c.diags = append(c.diags, inPolicyTerms(diag.List{d})...)
			continue
		}
		f := d.Field
		if c.mayQuoteOneOff(f) {
			d.Message = "breaks a constraint of the policy"
			d.Hint = "the constraint is here"
		}
		if service != "" && isAccessField(f) {
			f = service + "." + f
		}
		violation := c.plan.Source.AtLabel(c.origin(f), fmt.Sprintf("%s %s", cmp.Or(f, "the spec"), d.Message),
			"change the spec, or ask whoever keeps the policy")
		if d.Line <= 1 && d.Column <= 1 {
			d.Pos = c.src.Place("spec." + d.Field).Label
		}
		violation.Notes = []diag.Note{{Pos: d.Pos, Message: d.Hint}}
		c.diags = append(c.diags, violation)
	}
}

// mayQuoteOneOff reports whether CUE's words about f could hold the value of a variable that was given for one run.
func (c *checker) mayQuoteOneOff(f diag.Field) bool {
	return slices.ContainsFunc(c.spec.OneOffVariables(), func(name string) bool {
		return f == "" || f == "env" || f == diag.Field("env").Key(name)
	})
}

// origin maps a field of the rendered Plan to the field of the spec that it came from. For a preset's host, that is the preset.
func (c *checker) origin(f diag.Field) diag.Field {
	for _, scope := range grant.Scopes(c.plan) {
		for _, r := range scope.Egress {
			host := scope.Field.Key("egress").Key("hosts").Key(string(r.Host))
			if f == host || strings.HasPrefix(string(f), string(host)+".") {
				if r.Field == host {
					return f
				}
				return r.Field
			}
		}
	}
	return f
}

// A specRenderer gives a Plan the shape of a spec, with the nth rule of each host or else its last.
type specRenderer struct {
	*checker
	nth  int
	more bool // some host has a further rule
}

func (r *specRenderer) spec(target plan.Target) object {
	p := r.plan
	overrides := object{}
	vm := object{"kvm": p.VM.KVM}
	for t, o := range p.Overrides {
		override := object{"waive": nonNilList(o.Waive)}
		if o.Image != nil {
			override["image"] = o.Image.Ref
		}
		overrides[string(t)] = override
	}
	if p.VM.Kernel != nil {
		vm["kernel"] = p.VM.Kernel.Ref
	}
	setIfNonZero(vm, "hypervisor", p.VM.Hypervisor)
	features := object{}
	for _, f := range p.Setup.Features {
		features[f.Ref] = nonNilMap(f.Options)
	}
	workspace := object{
		"exclude":  nonNilList(p.Workspace.Exclude),
		"include":  nonNilList(p.Workspace.Include),
		"root":     cmp.Or(p.Workspace.Root, "."),
		"history":  p.Workspace.History,
		"branches": nonNilList(p.Workspace.Branches),
	}
	_, runOnly := access.SplitEnv(p) // They are in env too, so that a rule on that holds for them.
	spec := object{
		"image":     p.Image.Ref,
		"path":      nonNilList(p.Path),
		"env":       nonNilMap(p.Env),
		"runEnv":    runOnly,
		"mounts":    r.mountFields(p.Mounts),
		"services":  r.serviceFields(),
		"start":     processFields(p.Start),
		"sudo":      p.Sudo,
		"caches":    nonNilList(p.Caches),
		"ports":     nonNilList(p.Ports),
		"workspace": workspace,
		"egress":    r.rules(p.Egress, ""),
		"git":       gitFields(p.Git),
		"secrets":   r.secretFields(p.Secrets),
		"setup":     object{"features": features, "run": nonNilList(p.Setup.Run), "egress": r.rules(p.Setup.Egress, "setup")},
		"prepare":   r.prepareFields(),
		"limits":    limitFields(p.Limits),
		"vm":        vm,
		"targets":   nonNilList(withTarget(p.Targets, target)),
		"overrides": overrides,
	}
	setIfNonZero(spec, "command", p.Command)
	r.addCloudFields(spec, p.Secrets)
	spec["containers"] = r.containerFields()
	spec["kubernetes"] = p.Kubernetes // its JSON has the spec's shape
	if a := p.Agent; a != nil {
		install := object{"run": nonNilList(a.Install.Script.Run), "egress": r.rules(a.InstallEgress(), "agent.install")}
		setIfNonZero(install, "npm", a.Install.NPM)
		agent := object{"name": a.Name, "args": nonNilList(a.Args), "env": nonNilMap(a.Env), "install": install}
		agent["copySettings"] = len(p.AgentSettings) > 0
		setIfNonZero(agent, "version", a.Install.Version)
		spec["agent"] = agent
	}
	return spec
}

func (r *specRenderer) mountFields(mounts []plan.Mount) object {
	fields := object{}
	for _, m := range mounts {
		fields[m.Path] = object{"source": r.realPath(m.Source), "mode": m.Mode}
	}
	return fields
}

func (r *specRenderer) prepareFields() object {
	prepare := r.plan.Prepare
	fields := object{
		"run":     nonNilList(prepare.Run),
		"egress":  r.rules(prepare.Egress, "prepare"),
		"secrets": r.secretFields(prepare.Secrets),
		"inputs":  nonNilList(prepare.Inputs),
		"git":     gitFields(prepare.Git),
	}
	r.addCloudFields(fields, prepare.Secrets)
	setIfNonZero(fields, "shellEnv", prepare.ShellEnv)
	return fields
}

func processFields(processes []plan.Process) object {
	all := object{}
	for _, p := range processes {
		fields := object{"command": p.Command, "readyWithin": p.ReadyWithin}
		setIfNonZero(fields, "ready", p.Ready)
		setIfNonZero(fields, "shellEnv", p.ShellEnv)
		all[p.Name] = fields
	}
	return all
}

func limitFields(limits plan.Limits) object {
	fields := object{}
	for _, f := range limits.Requirements() {
		fields[strings.TrimPrefix(string(f), "limits.")] = limits.Value(f)
	}
	return fields
}

func (r *specRenderer) realPath(path string) string { return r.checker.spec.HostPath(path, r.home) }

func (r *specRenderer) rules(rules egress.Rules, base diag.Field) object {
	hosts := object{}
	seen := map[egress.Pattern]int{}
	presets := []string{}
	for _, rule := range rules {
		if rule.Preset != "" {
			presets = append(presets, rule.Preset)
		}
		seen[rule.Host]++
		if seen[rule.Host] > r.nth+1 {
			r.more = true
			continue
		}
		fields := object{"ports": rule.Ports, "private": rule.Private}
		setIfNonZero(fields, "address", rule.Address)
		setIfNonZero(fields, "requests", rule.Requests)
		setIfNonZero(fields, "maxUpload", rule.MaxUpload)
		hosts[string(rule.Host)] = fields
	}
	for f, name := range r.checker.spec.Mirrored() {
		if strings.HasPrefix(string(f), string(base.Key("egress"))) {
			presets = append(presets, name)
		}
	}
	slices.Sort(presets)
	return object{"hosts": hosts, "presets": slices.Compact(presets)}
}

func (r *specRenderer) secretFields(secrets []plan.Secret) object {
	all := object{}
	for _, s := range secrets {
		from := object{}
		setIfNonZero(from, "env", s.From.Env)
		if s.From.File != "" {
			from["file"] = r.realPath(s.From.File)
		}
		if s.From.Variable != "" { // It keeps its file too, so that a rule on files holds for it.
			from["dotenv"] = from["file"]
		}
		fields := object{"from": from, "optional": s.Optional, "env": s.Env}
		setIfNonZero(fields, "file", s.File)
		if s.Broker != nil {
			fields["broker"] = object{"hosts": s.Broker}
		}
		all[s.Name] = fields
	}
	return all
}

// nonNilList returns a list that JSON does not spell null.
func nonNilList[T any](list []T) []T { return append([]T{}, list...) }

// nonNilMap returns a map that JSON does not spell null.
func nonNilMap(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

func setIfNonZero(o object, name string, value any) {
	if !reflect.ValueOf(value).IsZero() {
		o[name] = value
	}
}
