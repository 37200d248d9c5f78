package lock

import (
	"cmp"
	"context"
	"fmt"

	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

func (p *pinning) pinMirrors(ctx context.Context) error { return p.FollowMirrors(ctx, p.Unmirrored()) }

// FollowMirrors pins the mirror of each preset, and adds the rules that reach it.
func (p *pinning) FollowMirrors(ctx context.Context, presets []spec.Unmirrored) (err error) {
	for _, preset := range presets {
		m, ok := lookUp(preset.Name, p.next.Mirrors, p.known.Mirrors)
		if !ok {
			if p.mode == Frozen {
				return notPinned(p.Spec, preset.Field, "the mirror of preset "+preset.Name)
			}
			m, err = p.findMirror(ctx, preset.Name)
			if err != nil {
				return p.Failure(preset.Field, "cannot find the mirror of preset "+preset.Name, err)
			}
			p.addedPin = true
		}
		put(&p.next.Mirrors, preset.Name, m)
		if err := p.AddMirror(preset, m); err != nil {
			return err
		}
	}
	return nil
}

func (p *pinning) findMirror(ctx context.Context, preset string) (mirror.Mirror, error) {
	if p.Plan.Image.Kind == plan.HostImage || p.Ask == nil {
		return mirror.Find(ctx, preset, mirror.OnHost, nil)
	}
	m, err := mirror.Find(ctx, preset, mirror.OnHost, p.askImage)
	return m, cmp.Or(p.denied, err)
}

// askImage runs a command in the Plan's image.
func (p *pinning) askImage(ctx context.Context, command []string) (answer string, err error) {
	img, err := imageToAsk(ctx, p.Spec)
	if err != nil || p.denied != nil {
		return "", cmp.Or(p.denied, err)
	}
	_, err = p.fetch(ctx, []remote{registryRemote(img.Ref, "", p.Plan.Image.Field)}, func(login pins.Login) (err error) {
		if img.Pin == nil {
			img.Pin, err = p.Registries.PinImage(ctx, p.Workspace, img, login)
			if err != nil {
				return err
			}
		}
		answer, err = p.Ask(ctx, img, login, command)
		return err
	})
	return answer, err
}

// imageToAsk returns an image that can be asked for its mirrors. A build may not be approved
// yet, so the image that its Dockerfile starts from stands in for it, and has no pin.
func imageToAsk(ctx context.Context, s *spec.Spec) (plan.Image, error) {
	b := s.Plan.Image.Build
	if b == nil {
		return s.Plan.Image, nil
	}
	data, err := s.ReadFile(ctx, b.Dockerfile, dockerfile.MaxSize)
	if err != nil {
		return plan.Image{}, fmt.Errorf("cannot read the Dockerfile: %w", err)
	}
	base := plan.Image{Kind: plan.RegistryImage, Ref: dockerfile.Parse(data, b.Target, b.Args).Base}
	if base.Ref == "" {
		return base, fmt.Errorf("%s starts from no image", b.Dockerfile)
	}
	return base, nil
}
