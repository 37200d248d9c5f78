package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

const (
	featureLayer    = "application/vnd.devcontainers.layer.v1+tar"
	maxFeatureBytes = 256 << 20 // This bounds a Feature, packed or unpacked.
)

// ResolveFeature pins the Dev Container Feature that ref names now.
func ResolveFeature(ctx context.Context, ref string, login pins.Login) (feature.Pin, error) {
	src, err := open("", plan.Image{Kind: plan.RegistryImage, Ref: ref}, login)
	if err != nil {
		return feature.Pin{}, err
	}
	top, err := src.top(ctx)
	if err != nil {
		return feature.Pin{}, featureAdvice(err)
	}
	scratch, err := os.MkdirTemp("", "agentspec-feature-")
	if err != nil {
		return feature.Pin{}, err
	}
	defer os.RemoveAll(scratch)
	root := filepath.Join(scratch, "files")
	if err := pullFeature(ctx, src, top, root); err != nil {
		return feature.Pin{}, featureAdvice(err)
	}
	m, err := feature.Read(root, ".")
	return m.Pin(plan.Digest(top)), err
}

// Feature returns the directory of a pinned Feature, pulling it if need be. The caller must not change it.
// Each is kept under its name, so that a lock cannot put another one of the cache in its place.
func (c Cache) Feature(ctx context.Context, f plan.DevFeature, login pins.Login) (string, error) {
	if err := pins.CheckDigestOf(f.Ref, f.Digest); err != nil {
		return "", err
	}
	if err := c.open(); err != nil {
		return "", err
	}
	d := digest.Digest(f.Digest)
	key := digest.FromString(fmt.Sprint(pins.Repository(f.Ref).Name, " ", d, " ", login))
	dir := filepath.Join(string(c), "feature-"+key.Encoded())
	return dir, fsutil.Once(ctx, dir, func(root string) error {
		src, err := open("", plan.Image{Kind: plan.RegistryImage, Ref: f.Ref}, login)
		if err == nil {
			err = pullFeature(ctx, src, d, root)
		}
		if err != nil {
			return fmt.Errorf("cannot pull %s: %w", f.Ref, featureAdvice(err))
		}
		return nil
	})
}

// featureAdvice turns a hint about an image into one about a Feature.
func featureAdvice(err error) error {
	if a, ok := errors.AsType[*advice.Error](err); ok {
		a.Hint = strings.NewReplacer(`, or use  image: "host"`, "", "image", "Feature").Replace(a.Hint)
	}
	return err
}

func pullFeature(ctx context.Context, src source, d digest.Digest, root string) error {
	m, err := readManifest(ctx, src, d)
	switch {
	case err != nil:
		return err
	case len(m.Layers) != 1 || !strings.HasPrefix(m.Layers[0].MediaType, featureLayer):
		return advice.Errorf("see https://containers.dev/features for some", "it is not a Dev Container Feature")
	case m.Layers[0].Size > maxFeatureBytes:
		return fmt.Errorf("it is larger than %d MiB", maxFeatureBytes>>20)
	}
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	if err := download(ctx, src, m.Layers[0], root+".tar", io.Discard); err != nil {
		return err
	}
	archive, err := os.Open(root + ".tar")
	if err != nil {
		return err
	}
	defer archive.Close()
	return (&unpacker{root: root, limit: maxFeatureBytes}).layer(ctx, archive)
}
