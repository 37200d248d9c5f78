package specfile

import (
	"cmp"
	"context"
	"fmt"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/mirror"
)

func (p *pinning) pinMirrors(ctx context.Context) error { return p.follow(ctx, p.mirrored) }

// follow gives some presets the rules for their mirrors.
func (p *pinning) follow(ctx context.Context, presets []preset) (err error) {
	for _, preset := range presets {
		m, ok := lookUp(preset.name, p.next.Mirrors, p.known.Mirrors)
		if !ok {
			if p.mode == PinFrozen {
				return p.notPinned(preset.field, "the mirror of preset "+preset.name)
			}
			if m, err = p.findMirror(ctx, preset.name); err != nil {
				return p.failure(preset.field, "cannot find the mirror of preset "+preset.name, err)
			}
			p.grew = true
		}
		put(&p.next.Mirrors, preset.name, m)
		if err := p.addMirror(preset, m); err != nil {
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
	img, err := p.askable(ctx)
	if err != nil || p.denied != nil {
		return "", cmp.Or(p.denied, err)
	}
	_, err = p.fetch(ctx, []remote{registryRemote(img.Ref, "", p.Plan.Image.Field)}, func(login image.Login) (err error) {
		if img.Pin == nil {
			if img.Pin, err = image.Resolve(ctx, p.Workspace, img, login); err != nil {
				return err
			}
		}
		answer, err = p.Ask(ctx, img, login, command)
		return err
	})
	return answer, err
}

// askable returns an image that can be asked for its mirrors. A build may not be approved
// yet, so the image that its Dockerfile starts from stands in for it, and has no pin.
func (s *Spec) askable(ctx context.Context) (plan.Image, error) {
	b := s.Plan.Image.Build
	if b == nil {
		return s.Plan.Image, nil
	}
	data, err := s.readFile(ctx, b.Dockerfile, dockerfile.MaxSize)
	if err != nil {
		return plan.Image{}, fmt.Errorf("cannot read the Dockerfile: %w", err)
	}
	base := plan.Image{Kind: plan.RegistryImage, Ref: dockerfile.Parse(data, b.Target, b.Args).Base}
	if base.Ref == "" {
		return base, fmt.Errorf("%s starts from no image", b.Dockerfile)
	}
	return base, nil
}
