package image

import (
	"context"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// Derived returns the unpacked image called key, which is base with one more layer. If the cache
// lacks it, build is asked to write that layer to a file. The layer is hostile.
func (c Cache) Derived(ctx context.Context, key plan.Digest, base string, build func(file string) error) (string, error) {
	if err := pins.CheckDigest(key); err != nil {
		return "", err
	}
	if err := c.open(); err != nil {
		return "", err
	}
	dir := filepath.Join(string(c), digest.Digest(key).Encoded())
	return dir, fsutil.Once(ctx, dir, func(root string) error {
		if err := build(root + ".layer"); err != nil {
			return err
		}
		layer, err := os.Open(root + ".layer")
		if err != nil {
			return err
		}
		defer layer.Close()
		if err := fsutil.LinkTree(root, base); err != nil { // Links are safe, since the unpacker only replaces files.
			return err
		}
		u := unpacker{root: root, markCase: fsutil.FoldsCase(filepath.Dir(root))}
		return u.layer(ctx, layer)
	})
}
