package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

const builtVersion = 1

// builtConfig lies beside the root file system of an image that was built here.
type builtConfig struct {
	Version int          `json:"version"`
	Variant plan.Variant `json:"variant"`
}

// Built returns the pin of the image that was made from the inputs with this digest. If
// there is none, build is called to write one at archive, in the format of docker save.
func (c Cache) Built(
	ctx context.Context, inputs digest.Digest, platform plan.Platform, progress Progress, build func(archive string) error,
) (*plan.Pin, error) {
	if err := c.open(); err != nil {
		return nil, err
	}
	record := filepath.Join(string(c), inputs.Encoded()+".built")
	read := func() (*plan.Pin, error) {
		config, err := fsutil.ReadJSON[builtConfig](record, builtVersion, maxDocument)
		if err == nil {
			_, err = c.built(config.Variant.Digest)
		}
		platforms := map[plan.Platform]plan.Variant{platform: config.Variant}
		return &plan.Pin{Digest: config.Variant.Digest, Platforms: platforms}, err
	}
	if _, err := os.Stat(record); err == nil {
		if pin, err := read(); err == nil {
			return pin, nil
		} else if errors.Is(err, fsutil.ErrNewerFormat) {
			return nil, err
		}
		if err := os.RemoveAll(record); err != nil { // The record's image has been pruned.
			return nil, err
		}
	}
	err := fsutil.Once(ctx, record, func(entry string) error {
		if err := build(entry + ".tar"); err != nil {
			return err
		}
		variant, err := c.add(ctx, entry+".tar", platform, progress)
		if err != nil {
			return fmt.Errorf("cannot unpack the built image: %w", err)
		}
		return fsutil.WriteJSON(entry, builtConfig{builtVersion, variant}, 0o600)
	})
	if err != nil {
		return nil, err
	}
	return read()
}

// built returns the root file system that [Cache.Built] left.
func (c Cache) built(d plan.Digest) (string, error) {
	if err := pins.CheckDigest(d); err != nil {
		return "", err
	}
	dir := filepath.Join(string(c), digest.Digest(d).Encoded())
	_, err := os.Stat(dir)
	return dir, advice.Wrap(err, "the built image has left the cache; start a new run, which builds it again")
}

// add unpacks an archive under the digest of its configuration, which names its content: two
// builds of the same inputs can differ.
func (c Cache) add(ctx context.Context, archive string, platform plan.Platform, progress Progress) (plan.Variant, error) {
	img, err := tarball.ImageFromPath(archive, nil)
	if err != nil {
		return plan.Variant{}, err
	}
	name, err := img.ConfigName()
	if err != nil {
		return plan.Variant{}, err
	}
	file, err := img.ConfigFile()
	if err != nil {
		return plan.Variant{}, err
	}
	layers, err := img.Layers()
	if err != nil {
		return plan.Variant{}, err
	}
	info, err := os.Stat(archive)
	if err != nil {
		return plan.Variant{}, err
	}
	if made := plan.Platform(file.OS + "/" + file.Architecture); made != platform {
		return plan.Variant{}, advice.Errorf("remove --platform from the Dockerfile's last FROM, or choose another base",
			"it is for %s, and the sandbox is %s", made, platform)
	}
	variant := variantOf(plan.Digest(name.String()), file.Config)
	return variant, fsutil.Once(ctx, filepath.Join(string(c), name.Hex), func(root string) error {
		if err := os.Mkdir(root, 0o755); err != nil {
			return err
		}
		defer progress.End()
		progress.Begin("unpacking the built image", info.Size())
		u := unpacker{root: root, markCase: fsutil.FoldsCase(root)}
		for _, l := range layers {
			content, err := l.Uncompressed()
			if err != nil {
				return err
			}
			if err := errors.Join(u.layer(ctx, io.TeeReader(content, progress)), content.Close()); err != nil {
				return err
			}
		}
		return nil
	})
}
