package lock

import (
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// without returns l less some pins of a spec, which the user has named.
func (l lockFile) without(s *spec.Spec, names []string) (lockFile, error) {
	l.Images = maps.Clone(l.Images)
	l.Kernels = maps.Clone(l.Kernels)
	l.Agents = maps.Clone(l.Agents)
	l.Features = maps.Clone(l.Features)
	l.Mirrors = maps.Clone(l.Mirrors)
	drops := l.drops(s)
	for _, name := range names {
		if drops[name] == nil {
			return l, unknownPin(name, slices.Sorted(maps.Keys(drops)))
		}
		for _, drop := range drops[name] {
			drop()
		}
	}
	return l, nil
}

// drops returns the functions that take a pin out of l, under each name by which the user may know it.
func (l lockFile) drops(s *spec.Spec) map[string][]func() {
	drops := map[string][]func(){}
	add := func(drop func(), names ...string) {
		for _, name := range names {
			drops[name] = append(drops[name], drop)
		}
	}
	addImage := func(image *plan.Image, name string) {
		if image != nil && image.Kind.Locked() {
			add(func() { delete(l.Images, image.Ref) }, name, image.Ref)
		}
	}
	p := s.Plan
	addImage(&p.Image, "image")
	for _, o := range p.Overrides {
		addImage(o.Image, "image")
	}
	for _, service := range p.Services {
		addImage(&service.Image, service.Name)
	}
	if key := agentKey(s); key != "" {
		add(func() { delete(l.Agents, key) }, "agent", p.Agent.Name)
	}
	if k := p.VM.Kernel; k != nil {
		add(func() { delete(l.Kernels, k.Ref) }, "kernel")
	}
	for ref := range l.Features {
		add(func() { delete(l.Features, ref) }, ref)
	}
	for _, preset := range s.Mirrored() {
		add(func() { delete(l.Mirrors, preset) }, preset)
	}
	return drops
}

func unknownPin(name string, known []string) error {
	hint := "name " + text.Join(known, "or")
	if guess, ok := text.Nearest(name, known); ok {
		hint = "did you mean " + guess + "?"
	} else if len(known) == 0 {
		hint = "this spec has nothing to pin"
	}
	return advice.Errorf(hint, "the spec has no pin named %q", name)
}
