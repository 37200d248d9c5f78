package image

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	docker "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

var platforms = []plan.Platform{plan.AMD64, plan.ARM64}

// A manifest is an image's manifest or an index of them.
type manifest struct {
	Config    v1.Descriptor
	Layers    []v1.Descriptor
	Manifests []v1.Descriptor
}

// A configuration is an image's. Docker's type has HEALTHCHECK, which the OCI's lacks.
type configuration struct {
	v1.Platform
	Config docker.Config `json:"config"`
}

func decode[T manifest | configuration](d digest.Digest, fetch func() ([]byte, error)) (T, error) {
	var v T
	if err := pins.CheckDigest(d); err != nil {
		return v, err
	}
	data, err := fetch()
	if err != nil {
		return v, err
	}
	if digest.FromBytes(data) != d {
		return v, corrupt(d)
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("%s: %w", d, err)
	}
	return v, nil
}

func corrupt(d digest.Digest) error {
	return advice.Errorf("the image is damaged or was tampered with; fetch or build it anew",
		"%s does not match its digest or size", d)
}

func readManifest(ctx context.Context, src source, d digest.Digest) (manifest, error) {
	return decode[manifest](d, func() ([]byte, error) { return src.manifest(ctx, d) })
}

func readConfig(ctx context.Context, src source, m manifest) (configuration, error) {
	return decode[configuration](m.Config.Digest, func() ([]byte, error) { return readDocument(src.blob(ctx, m.Config.Digest)) })
}

// variants returns the digests of the manifests that top stands for: itself,
// or the first that it lists for each supported platform.
func variants(ctx context.Context, src source, top digest.Digest) ([]digest.Digest, error) {
	m, err := readManifest(ctx, src, top)
	if err != nil || m.Manifests == nil {
		return []digest.Digest{top}, err
	}
	var list []digest.Digest
	for _, want := range platforms {
		if d, ok := m.variantFor(want); ok {
			list = append(list, d)
		}
	}
	return slices.Compact(list), nil
}

// variantFor returns the first manifest that an index lists for a platform, or its only one.
func (m manifest) variantFor(want plan.Platform) (digest.Digest, bool) {
	for _, d := range m.Manifests {
		if len(m.Manifests) == 1 || d.Platform != nil && platformOf(*d.Platform) == want {
			return d.Digest, true
		}
	}
	return "", false
}

func platformOf(p v1.Platform) plan.Platform { return plan.Platform(p.OS + "/" + p.Architecture) }

// Resolve pins what img names now, or completes the pin that it has. A layout's directory is relative to workspace.
func Resolve(ctx context.Context, workspace string, img plan.Image, login pins.Login) (*plan.Pin, error) {
	src, err := open(workspace, img, login)
	if err != nil {
		return nil, err
	}
	if img.Pin != nil {
		return resolveAt(ctx, src, digest.Digest(img.Pin.Digest))
	}
	top, err := src.top(ctx)
	if err != nil {
		return nil, err
	}
	if img.Kind == plan.MachineImage {
		return resolveMachine(ctx, src, top)
	}
	return resolveAt(ctx, src, top)
}

// resolveMachine pins an image of Tart's, which Tart itself then pulls by that digest.
func resolveMachine(ctx context.Context, src source, top digest.Digest) (*plan.Pin, error) {
	m, err := readManifest(ctx, src, top)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(m.Layers, func(l v1.Descriptor) bool { return strings.Contains(l.MediaType, ".tart.") }) {
		return nil, advice.Errorf(`name one such as "ghcr.io/cirruslabs/macos-sequoia-xcode:latest"`,
			"it is not the image of a Tart machine")
	}
	config, err := readConfig(ctx, src, m)
	if p := platformOf(config.Platform); err == nil && p != plan.MacOS && !slices.Contains(platforms, p) {
		err = fmt.Errorf("its platform is %q", p)
	}
	only := map[plan.Platform]plan.Variant{platformOf(config.Platform): {Digest: plan.Digest(top)}}
	return &plan.Pin{Digest: plan.Digest(top), Platforms: only}, err
}

func resolveAt(ctx context.Context, src source, top digest.Digest) (*plan.Pin, error) {
	list, err := variants(ctx, src, top)
	if err != nil {
		return nil, err
	}
	pin := &plan.Pin{Digest: plan.Digest(top), Platforms: map[plan.Platform]plan.Variant{}}
	for _, d := range list {
		m, err := readManifest(ctx, src, d)
		if err != nil {
			return nil, err
		}
		config, err := readConfig(ctx, src, m)
		if err != nil {
			return nil, err
		}
		if platform := platformOf(config.Platform); slices.Contains(platforms, platform) {
			pin.Platforms[platform] = variantOf(plan.Digest(d), config.Config)
		}
	}
	if len(pin.Platforms) == 0 {
		return nil, advice.Errorf("choose an image that is built for one of them",
			"it has no variant for linux/amd64 or linux/arm64")
	}
	return pin, nil
}
