package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/opencontainers/go-digest"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

const (
	maxLayers    = 512
	maxBytes     = 128 << 30 // This bounds an image, packed or unpacked.
	maxDownloads = 3         // So many layers are downloaded at once.
)

// Progress is told how a pull goes. Its methods are called from several goroutines.
type Progress interface {
	// Begin starts a stage of total bytes, and ends the one before.
	Begin(stage string, total int64)
	// Write counts bytes towards the current stage.
	io.Writer
	End()
}

// A Cache is a directory of unpacked images, each named by its manifest's digest.
type Cache string

// cacheVersion is the version of how a Cache is laid out, and of how layers are unpacked into it.
const cacheVersion = 1

// open makes the cache's directory, or checks its version. It comes before any other use of the directory.
func (c Cache) open() error { return fsutil.UseDirectory(string(c), cacheVersion) }

// An Origin is an image and the way to it.
type Origin struct {
	Image     plan.Image
	Workspace string // A layout's directory is relative to the workspace.
	Login     pins.Login
}

func (o Origin) open() (source, error) { return open(o.Workspace, o.Image, o.Login) }

// name tells o from any other place that could claim to have the same digest.
func (o Origin) name() string {
	if o.Image.Kind == plan.LayoutImage {
		return filepath.Join(o.Workspace, o.Image.Dir)
	}
	return fmt.Sprint(pins.Repository(o.Image.Ref).Name, " ", o.Login)
}

// Unpacked returns the root file system of an image for a platform, pulling it if
// need be. The caller must not change it.
func (c Cache) Unpacked(ctx context.Context, from Origin, platform plan.Platform, progress Progress) (string, error) {
	img := from.Image
	if img.Pin == nil {
		return "", fmt.Errorf("%s has not been pinned or built", img.Ref)
	}
	variant, ok := img.Pin.Platforms[platform]
	if !ok {
		return "", advice.Errorf("choose an image that is built for this machine", "%s has no variant for %s", img.Ref, platform)
	}
	if err := pins.CheckDigest(variant.Digest); err != nil {
		return "", err
	}
	if err := c.open(); err != nil {
		return "", err
	}
	if img.Kind == plan.BuiltImage {
		return c.built(variant.Digest)
	}
	if img.Kind == plan.EmptyImage {
		dir := filepath.Join(string(c), string(img.Kind))
		return dir, fsutil.Once(ctx, dir, func(root string) error { return os.Mkdir(root, 0o755) })
	}
	if err := c.verify(ctx, from, platform); err != nil {
		return "", fmt.Errorf("cannot pull %s: %w", img.Ref, err)
	}
	d := digest.Digest(variant.Digest)
	dir := filepath.Join(string(c), entryName(img.Ref, variant.Digest, from.Login))
	return dir, fsutil.Once(ctx, dir, func(root string) error {
		defer progress.End()
		if err := os.Mkdir(root, 0o755); err != nil {
			return err
		}
		if err := pull(ctx, from, d, root, progress); err != nil {
			return fmt.Errorf("cannot pull %s: %w", img.Ref, err)
		}
		return nil
	})
}

// verify checks that the image's own origin has the pin's digest, and that what the lock says of a platform
// follows from that digest, which is all that a reviewer reads. An empty file remembers that it did.
func (c Cache) verify(ctx context.Context, from Origin, platform plan.Platform) error {
	img := from.Image
	claim := func(pin *plan.Pin) string {
		v := pin.Platforms[platform]
		text := fmt.Sprintf("%q %s %s {%q %q %q %q}", from.name(), pin.Digest, platform, v.Digest, v.User, v.Env, v.Command)
		if img.Pin.Platforms[platform].Service == nil {
			return text
		}
		service, _ := json.Marshal(v.Service) // Plain values cannot fail.
		return text + string(service)
	}
	proof := filepath.Join(string(c), digest.FromString(claim(img.Pin)).Encoded()+".verified")
	if _, err := os.Stat(proof); err == nil {
		return nil
	}
	src, err := from.open()
	if err != nil {
		return err
	}
	actual, err := resolveAt(ctx, src, digest.Digest(img.Pin.Digest))
	if err != nil {
		return err
	}
	if claim(actual) != claim(img.Pin) {
		return advice.Errorf("write the lock anew with  agentspec lock",
			"what the lock says of %s is not part of %s", platform, img.Pin.Digest)
	}
	return os.WriteFile(proof, nil, 0o600)
}

// pull unpacks manifest d into root.
func pull(ctx context.Context, from Origin, d digest.Digest, root string, progress Progress) error {
	src, err := from.open()
	if err != nil {
		return err
	}
	m, err := readManifest(ctx, src, d)
	if err != nil {
		return err
	}
	return pullLayers(ctx, src, m, from.Image.Ref, &unpacker{root: root}, progress)
}

// size returns the bytes of the layers as they are downloaded.
func (m manifest) size() (total int64, err error) {
	for _, l := range m.Layers {
		total += min(l.Size, maxBytes+1)
		if l.Size < 0 || total > maxBytes || len(m.Layers) > maxLayers {
			return 0, fmt.Errorf("it is over the limit of %d layers or %d GiB", maxLayers, maxBytes>>30)
		}
	}
	return total, nil
}

// pullLayers gives u the layers of the image called ref, keeping them beside its root meanwhile.
func pullLayers(ctx context.Context, src source, m manifest, ref string, u *unpacker, progress Progress) error {
	total, err := m.size()
	if err != nil {
		return err
	}
	file := func(i int) string { return u.root + "." + strconv.Itoa(i) }

	progress.Begin("pulling "+ref, total)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxDownloads)
	for i, l := range m.Layers {
		group.Go(func() error { return download(groupCtx, src, l, file(i), progress) })
	}
	if err := group.Wait(); err != nil {
		return err
	}

	progress.Begin("unpacking "+ref, total)
	u.markCase = fsutil.FoldsCase(u.root)
	for i, l := range m.Layers {
		f, err := os.Open(file(i))
		if err != nil {
			return err
		}
		err = u.layer(ctx, io.TeeReader(f, progress))
		if err := errors.Join(err, f.Close(), os.Remove(file(i))); err != nil {
			return fmt.Errorf("layer %s: %w", l.Digest, err)
		}
	}
	return nil
}

func download(ctx context.Context, src source, layer v1.Descriptor, path string, progress io.Writer) error {
	if err := pins.CheckDigest(layer.Digest); err != nil {
		return err
	}
	body, err := src.blob(ctx, layer.Digest)
	if err != nil {
		return err
	}
	defer body.Close()
	verifier := layer.Digest.Verifier()
	limited := &io.LimitedReader{R: body, N: layer.Size + 1}
	if err := fsutil.Create(path, io.TeeReader(limited, io.MultiWriter(verifier, progress)), 0o600); err != nil {
		return fmt.Errorf("layer %s: %w", layer.Digest, err)
	}
	if limited.N != 1 || !verifier.Verified() {
		return corrupt(layer.Digest)
	}
	return nil
}
