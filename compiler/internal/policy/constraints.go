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
	"github.com/agentspec/agentspec/internal/access/grant"
)

type object = map[string]any

// constraints holds the Plan to the policy's plain CUE. It is the Plan that is unified,
// not the spec's text, so that nothing which was added to it afterwards escapes.
func (in *inspection) constraints(ctx context.Context, target plan.Target) error {
	if !in.Spec {
		return nil
	}
	// A host can have several rules, its own and a preset's, and a spec's shape has room for one.
	var specs []object
	for more := true; more; {
		r := &rendering{inspection: in, nth: len(specs)}
		specs, more = append(specs, r.spec(target)), r.more
	}
	key, err := json.Marshal(specs)
	if err != nil || string(key) == in.constrained {
		return err
	}
	broken, err := eval.Constrain(ctx, in.src, specs)
	for _, d := range broken {
		if d.Field == "" && d.Source == "" { // the policy itself is at fault
			in.diags = append(in.diags, inPolicyTerms(diag.List{d})...)
			continue
		}
		violation := in.plan.Source.AtLabel(in.origin(d.Field), fmt.Sprintf("%s %s", cmp.Or(d.Field, "the spec"), d.Message), "change the spec, or ask whoever keeps the policy")
		if d.Line <= 1 && d.Column <= 1 {
			d.Pos = in.src.Place("spec." + d.Field).Label
		}
		violation.Notes = []diag.Note{{Pos: d.Pos, Message: d.Hint}}
		in.diags = append(in.diags, violation)
	}
	if err == nil && len(broken) == 0 {
		in.constrained = string(key)
	}
	return err
}

// origin returns the field of the spec that gave rise to one of its rendering: for a preset's host, the preset.
func (in *inspection) origin(f diag.Field) diag.Field {
	for _, scope := range grant.Scopes(in.plan) {
		for _, r := range scope.Egress {
			if host := scope.Field.Key("egress").Key("hosts").Key(string(r.Host)); f == host || strings.HasPrefix(string(f), string(host)+".") {
				if r.Field == host {
					return f
				}
				return r.Field
			}
		}
	}
	return f
}

// A rendering gives a Plan the shape of a spec, with the nth rule of each host or else its last.
type rendering struct {
	*inspection
	nth  int
	more bool // some host has a further rule
}

func (r *rendering) spec(target plan.Target) object {
	p := r.plan
	mounts, limits, overrides, vm := object{}, object{}, object{}, object{"kvm": p.VM.KVM}
	for _, m := range p.Mounts {
		mounts[m.Path] = object{"source": r.realPath(m.Source), "mode": m.Mode}
	}
	for _, f := range p.Limits.Requirements() {
		limits[strings.TrimPrefix(string(f), "limits.")] = p.Limits.Value(f)
	}
	for t, o := range p.Overrides {
		override := object{"waive": items(o.Waive)}
		if o.Image != nil {
			override["image"] = o.Image.Ref
		}
		overrides[string(t)] = override
	}
	if p.VM.Kernel != nil {
		vm["kernel"] = p.VM.Kernel.Ref
	}
	optional(vm, "hypervisor", p.VM.Hypervisor)
	features := object{}
	for _, f := range p.Setup.Features {
		features[f.Ref] = entries(f.Options)
	}
	spec := object{
		"image": p.Image.Ref, "path": items(p.Path), "env": entries(p.Env), "mounts": mounts, "caches": items(p.Caches), "ports": items(p.Ports),
		"workspace": object{"exclude": items(p.Workspace.Exclude), "history": p.Workspace.History},
		"egress":    r.rules(p.Egress, ""), "secrets": r.secretFields(p.Secrets),
		"setup":   object{"features": features, "run": items(p.Setup.Run), "egress": r.rules(p.Setup.Egress, "setup")},
		"prepare": object{"run": items(p.Prepare.Run), "egress": r.rules(p.Prepare.Egress, "prepare"), "secrets": r.secretFields(p.Prepare.Secrets), "inputs": items(p.Prepare.Inputs)},
		"limits":  limits, "vm": vm, "targets": items(withTarget(p.Targets, target)), "overrides": overrides,
	}
	optional(spec, "command", p.Command)
	spec["kubernetes"] = p.Kubernetes // its JSON has the spec's shape
	if a := p.Agent; a != nil {
		install := object{"run": items(a.Install.Script.Run), "egress": r.rules(a.InstallEgress(), "agent.install")}
		optional(install, "npm", a.Install.NPM)
		agent := object{"name": a.Name, "args": items(a.Args), "env": entries(a.Env), "install": install}
		optional(agent, "version", a.Install.Version)
		spec["agent"] = agent
	}
	return spec
}

func (r *rendering) realPath(path string) string { return r.inspection.spec.HostPath(path, r.home) }

func (r *rendering) rules(rules egress.Rules, base diag.Field) object {
	hosts, seen, presets := object{}, map[egress.Pattern]int{}, []string{}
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
		optional(fields, "address", rule.Address)
		optional(fields, "requests", rule.Requests)
		optional(fields, "maxUpload", rule.MaxUpload)
		hosts[string(rule.Host)] = fields
	}
	for f, name := range r.inspection.spec.Mirrored() {
		if strings.HasPrefix(string(f), string(base.Key("egress"))) {
			presets = append(presets, name)
		}
	}
	slices.Sort(presets)
	return object{"hosts": hosts, "presets": slices.Compact(presets)}
}

func (r *rendering) secretFields(secrets []plan.Secret) object {
	all := object{}
	for _, s := range secrets {
		from := object{}
		optional(from, "env", s.From.Env)
		if s.From.File != "" {
			from["file"] = r.realPath(s.From.File)
		}
		fields := object{"from": from, "optional": s.Optional, "env": s.Env}
		optional(fields, "file", s.File)
		if s.Broker != nil {
			fields["broker"] = object{"hosts": s.Broker}
		}
		all[s.Name] = fields
	}
	return all
}

// items returns a list that JSON does not spell null.
func items[T any](list []T) []T { return append([]T{}, list...) }

// entries returns a map that JSON does not spell null.
func entries(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

func optional(o object, name string, value any) {
	if !reflect.ValueOf(value).IsZero() {
		o[name] = value
	}
}
