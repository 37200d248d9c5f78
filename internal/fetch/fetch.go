// Package fetch reaches the registries of images, Features, kernels and npm packages. Each kind has a package below this one.
package fetch

import (
	"context"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/fetch/kernel"
	"github.com/agentspec/agentspec/internal/fetch/npm"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// Registries returns the real ones, as the user's own settings name them. npmFallback gives the npm registry for a user whose npm names none.
func Registries(npmFallback func(context.Context) string) pins.Registries {
	return registries{npmFallback}
}

type registries struct{ npmFallback func(context.Context) string }

func (registries) PinImage(ctx context.Context, workspace string, img plan.Image, login pins.Login) (*plan.Pin, error) {
	return image.Resolve(ctx, workspace, img, login)
}

func (registries) PinFeature(ctx context.Context, ref string, login pins.Login) (feature.Pin, error) {
	return image.ResolveFeature(ctx, ref, login)
}

func (registries) PinKernel(ctx context.Context, source string) (plan.KernelPin, error) {
	return kernel.Resolve(ctx, source)
}

func (r registries) PinPackages(ctx context.Context, install plan.Install, mayLogIn func(string) bool) (*plan.AgentPin, error) {
	client, err := npm.NewClient(ctx, r.npmFallback(ctx), mayLogIn)
	if err != nil {
		return nil, err
	}
	return client.Resolve(ctx, install)
}

func (r registries) HasLogin(ctx context.Context, p plan.Private) (bool, error) {
	if p.Registry == plan.OCIRegistry {
		return image.HasLogin(ctx, p.Name)
	}
	fallback := r.npmFallback(ctx)
	client, err := npm.NewClient(ctx, fallback, npm.NoLogin)
	if err != nil && fallback == npm.Locked { // Such a user has no npm to have logged in with.
		return false, nil
	}
	return err == nil && client.HasLogin(p.Name), err
}

func (r registries) Probe(ctx context.Context, p plan.Private, version string) error {
	if p.Registry == plan.OCIRegistry {
		return image.Probe(ctx, p.Name, plan.Digest(version))
	}
	client, err := npm.NewClient(ctx, r.npmFallback(ctx), npm.NoLogin)
	if err != nil {
		return err
	}
	return client.Probe(ctx, p.Name, version)
}

func (registries) Refused(err error) bool { return image.Refused(err) || npm.Refused(err) }
