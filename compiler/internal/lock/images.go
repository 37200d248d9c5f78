package lock

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// images lists the images of the Plan that need a pin. Those of services come last.
func images(s *spec.Spec) []*plan.Image {
	images := []*plan.Image{&s.Plan.Image}
	for _, t := range slices.Sorted(maps.Keys(s.Plan.Overrides)) {
		images = append(images, s.Plan.Overrides[t].Image)
	}
	images = append(images, access.ServiceImages(s.Plan)...)
	return slices.DeleteFunc(images, func(i *plan.Image) bool { return i == nil || !i.Kind.Locked() })
}

func ofService(s *spec.Spec, img *plan.Image) bool {
	return slices.Contains(access.ServiceImages(s.Plan), img)
}

// setPin gives an image its pin. Only that of a service keeps what the image says of running as one.
func setPin(s *spec.Spec, img *plan.Image, pin *plan.Pin) {
	img.Pin = pin
	if !ofService(s, img) {
		img.Pin = pins.WithoutService(pin)
	}
}

func (p *pinning) pinImages(ctx context.Context) error {
	found := map[string]*plan.Pin{}
	for _, img := range images(p.Spec) {
		pin := cmp.Or(found[img.Ref], p.known.Images[img.Ref])
		if pin == nil && p.imageUnused && !ofService(p.Spec, img) {
			continue
		}
		if pin == nil || ofService(p.Spec, img) && !pins.SuitsService(pin) {
			var err error
			if pin, err = p.pinImage(ctx, *img, pin); err != nil {
				return err
			}
		}
		found[img.Ref] = pin
		setPin(p.Spec, img, pin)
		p.next.Images[img.Ref] = img.Pin
	}
	return nil
}

// pinImage asks for the pin of an image. If the lock has a part of it, the digest stays the same.
func (p *pinning) pinImage(ctx context.Context, img plan.Image, partial *plan.Pin) (pin *plan.Pin, err error) {
	// With a spec from a revision, the work tree must not decide what the image is.
	if p.mode == Frozen || p.Revision() != "" && img.Kind == plan.LayoutImage {
		if partial != nil {
			return nil, notPinned(p.Spec, img.Field, "how "+img.Ref+" runs as a service")
		}
		return nil, notPinned(p.Spec, img.Field, img.Ref)
	}
	img.Pin = partial
	err = p.pinFrom(ctx, []remote{registryRemote(img.Ref, "", img.Field)}, func(login pins.Login) (err error) {
		pin, err = p.Registries.PinImage(ctx, p.Workspace, img, login)
		return err
	})
	if err != nil {
		return nil, p.Failure(img.Field, "cannot pin "+img.Ref, err)
	}
	return pin, nil
}

// pinDockerfiles records the digest of each Dockerfile, so that an approval covers that text.
// A missing Dockerfile is reported by the build.
func pinDockerfiles(ctx context.Context, s *spec.Spec) {
	for _, img := range append(access.ServiceImages(s.Plan), &s.Plan.Image) {
		b := img.Build
		if b == nil {
			continue
		}
		if data, err := s.ReadFile(ctx, b.Dockerfile, dockerfile.MaxSize); err == nil {
			b.Digest = dockerfile.Parse(data, b.Target, b.Args).Digest()
		}
	}
}
