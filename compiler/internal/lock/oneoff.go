package lock

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// PinAside is [Pin] for a run in another image than the spec's, which therefore stays unpinned unless the lock has it.
// Otherwise it is [PinPrivately].
func PinAside(ctx context.Context, s *spec.Spec, path string, how Fetching) error {
	p := &pinning{Spec: s, Fetching: how, mode: Missing, imageUnused: true, next: newLock()}
	return p.pinInto(ctx, path)
}

// PinPrivately is [Pin] that never writes the spec's lock: whatever that lacks is kept in the file at path.
func PinPrivately(ctx context.Context, s *spec.Spec, path string, how Fetching) error {
	p := &pinning{Spec: s, Fetching: how, mode: Missing, next: newLock()}
	return p.pinInto(ctx, path)
}

func (p *pinning) pinInto(ctx context.Context, path string) error {
	old, err := readSpecLock(p.Spec)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return advice.Wrap(err, relockHint)
	}
	aside, err := readOwn(path)
	if err != nil {
		return err
	}
	p.known = lockFile{
		Images:   overlaid(aside.Images, old.Images),
		Kernels:  overlaid(aside.Kernels, old.Kernels),
		Agents:   overlaid(aside.Agents, old.Agents),
		Features: overlaid(aside.Features, old.Features),
		Mirrors:  overlaid(aside.Mirrors, old.Mirrors),
		Private:  slices.Concat(aside.Private, old.Private),
	}
	if err := p.pinAll(ctx); err != nil || !p.addedPin {
		return err
	}
	return writeOwn(path, p.next)
}

func overlaid[V any](below, above map[string]V) map[string]V {
	both := map[string]V{}
	maps.Copy(both, below)
	maps.Copy(both, above)
	return both
}

// PinOneOffImage pins the image that [spec.Spec.AddOneOff] has given s, unless known is its pin, and then the agent for it.
// The image's pin is written nowhere, and the agent's goes in the user's own lock at path.
func PinOneOffImage(ctx context.Context, s *spec.Spec, known *plan.Pin, path string, how Fetching) error {
	old, err := readOwn(path)
	if err != nil {
		return err
	}
	// Whoever names an image agrees that their login is used for it.
	image := &pinning{Spec: s, Fetching: how, mode: Missing}
	image.Consent = func(context.Context, plan.Private) error { return nil }
	if err := image.pinOneOffImage(ctx, known); err != nil {
		return err
	}
	agent := &pinning{Spec: s, Fetching: how, mode: Missing, known: old, next: old}
	if a := s.Plan.Agent; a != nil && a.Install.Pin == nil {
		if err := agent.PinAgent(ctx); err != nil {
			return cmp.Or(agent.denied, err)
		}
	}
	agent.next.Private = slices.Concat(old.Private, agent.private)
	logins := slices.Concat(s.Plan.Private, image.private, agent.next.Private)
	s.Plan.Private = nil
	grantLogins(s, logins)
	if !agent.addedPin {
		return nil
	}
	return writeOwn(path, agent.next)
}

func (p *pinning) pinOneOffImage(ctx context.Context, pin *plan.Pin) (err error) {
	img := &p.Plan.Image
	if !img.Kind.Locked() {
		return nil
	}
	if pin == nil {
		pin, err = p.pinImage(ctx, *img, nil)
		if err != nil {
			return err
		}
	}
	if err := pins.CheckImage(img.Ref, pin); err != nil {
		return p.Failure(img.Field, "cannot use the pin of "+img.Ref, err)
	}
	setPin(p.Spec, img, pin)
	return nil
}
