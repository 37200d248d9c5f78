package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// maxUnpinnedConfig bounds the configuration of an image that no lock pins, since its caller keeps many in memory.
const maxUnpinnedConfig = 1 << 20

// answerSuffix ends the name of a file that holds an [answer]. The file's time is that of its last use.
const answerSuffix = ".answer"

// A Query asks for an image that no lock pins.
type Query struct {
	Ref       string // Ref is spelled in full.
	Platform  plan.Platform
	Login     pins.Login
	Transport http.RoundTripper // Transport carries every request, also those for tokens and after redirects.
}

// A Found is what a [Query] stands for now. Its layers may not have been fetched yet.
type Found struct {
	Image    plan.Image    // Image is pinned, for the one platform.
	Manifest digest.Digest // Manifest is what the name stands for, which may be an index.
	Config   []byte
	Size     int64 // Size is that of the layers as they are downloaded.
	Stale    bool  // Stale says that the registry could not be reached, so this is its last answer.

	query  Query
	source *registry
	layers manifest
}

// An answer is what a registry said of a name. The cache keeps the last one.
type answer struct {
	Top      digest.Digest `json:"top"`
	Manifest []byte        `json:"manifest"`
	Config   []byte        `json:"config"`
}

// Find asks a registry what a name stands for. If the cache has an earlier answer, a tag costs only a
// HEAD request, which registries do not count against a quota, and a digest costs none.
func (c Cache) Find(ctx context.Context, q Query) (*Found, error) {
	src, err := q.open()
	if err != nil {
		return nil, err
	}
	if err := c.open(); err != nil {
		return nil, err
	}
	// The login is part of the key, so that what was learnt with one is not told to a query without.
	key := digest.FromString(fmt.Sprintf("%q %s %t", q.Ref, q.Platform, q.Login))
	file := filepath.Join(string(c), key.Encoded()+answerSuffix)
	if found := q.recall(ctx, src, file); found != nil {
		_ = os.Chtimes(file, time.Now(), time.Now()) // If it has just been pruned, the next query asks again.
		return found, nil
	}
	fresh, err := q.ask(ctx, src)
	if err != nil {
		return nil, err
	}
	found, err := q.describe(src, fresh)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(fresh)
	if err != nil {
		return nil, err
	}
	return found, fsutil.WriteFile(file, data, 0o600)
}

func (q Query) open() (*registry, error) {
	// With no default, a name that the library reads otherwise than Docker does cannot go to Docker Hub.
	ref, err := name.ParseReference(q.Ref, name.StrictValidation)
	if err != nil {
		return nil, err
	}
	puller, err := remote.NewPuller(append(remoteOptions(q.Login), remote.WithTransport(q.Transport))...)
	return &registry{ref: ref, puller: puller}, err
}

// recall returns the answer in a file, or nil if there is none or the registry now says otherwise.
func (q Query) recall(ctx context.Context, src *registry, file string) *Found {
	var last answer
	data, err := os.ReadFile(file)
	if err != nil || json.Unmarshal(data, &last) != nil {
		return nil
	}
	found, err := q.describe(src, last)
	if err != nil {
		return nil
	}
	if strings.Contains(q.Ref, "@") {
		return found
	}
	now, err := src.puller.Head(ctx, src.ref)
	if err == nil && now.Digest.String() == last.Top.String() {
		return found
	}
	if _, unreachable := errors.AsType[*url.Error](err); unreachable && Status(err) == 0 && ctx.Err() == nil {
		found.Stale = true
		return found
	}
	return nil
}

// ask fetches the manifest and the configuration for the query's platform.
func (q Query) ask(ctx context.Context, src *registry) (answer, error) {
	top, err := src.top(ctx)
	if err != nil {
		return answer{}, err
	}
	m, err := readManifest(ctx, src, top)
	if err != nil {
		return answer{}, err
	}
	a := answer{Top: top, Manifest: src.tagged}
	if m.Manifests != nil {
		d, ok := m.variantFor(q.Platform)
		if !ok {
			return answer{}, fmt.Errorf("it has no variant for %s", q.Platform)
		}
		m, err = decode[manifest](d, func() ([]byte, error) {
			a.Manifest, err = src.manifest(ctx, d)
			return a.Manifest, err
		})
		if err != nil {
			return answer{}, err
		}
	}
	if err := pins.CheckDigest(m.Config.Digest); err != nil {
		return answer{}, fmt.Errorf("it is not the image of a container: %w", err)
	}
	a.Config, err = readDocument(src.blob(ctx, m.Config.Digest))
	return a, err
}

// describe checks an answer, whether it comes from the registry or from the cache.
func (q Query) describe(src *registry, a answer) (*Found, error) {
	if len(a.Config) > maxUnpinnedConfig || len(a.Manifest) > maxUnpinnedConfig {
		return nil, fmt.Errorf("its manifest or its configuration is larger than %v", plan.Bytes(maxUnpinnedConfig))
	}
	var m manifest
	if err := json.Unmarshal(a.Manifest, &m); err != nil {
		return nil, err
	}
	config, err := decode[configuration](m.Config.Digest, func() ([]byte, error) { return a.Config, nil })
	if err != nil {
		return nil, err
	}
	if platform := platformOf(config.Platform); platform != q.Platform {
		return nil, fmt.Errorf("it is for %.40q, and has no variant for %s", platform, q.Platform)
	}
	size, err := m.size()
	if err != nil {
		return nil, err
	}
	variant := variantOf(plan.Digest(digest.FromBytes(a.Manifest)), config.Config)
	pin := &plan.Pin{Digest: plan.Digest(a.Top), Platforms: map[plan.Platform]plan.Variant{q.Platform: variant}}
	return &Found{
		Image: plan.Image{Kind: plan.RegistryImage, Ref: q.Ref, Pin: pin}, Manifest: a.Top, Config: a.Config, Size: size,
		query: q, source: src, layers: m,
	}, nil
}

// A Quota bounds what [Cache.Unpack] fetches and writes. An error from it ends the pull.
type Quota interface {
	// Download is asked once, before any layer is fetched.
	Download(bytes int64) error
	// Write is asked before each file is made.
	Write(bytes int64) error
}

// Unpack returns the root file system of an image, which is the one that [Cache.Unpacked] has for the same
// digest and login. The quota is asked only if the cache lacks it.
func (c Cache) Unpack(ctx context.Context, f *Found, quota Quota) (string, error) {
	q := f.query
	dir := filepath.Join(string(c), entryName(q.Ref, f.Image.Pin.Platforms[q.Platform].Digest, q.Login))
	return dir, fsutil.Once(ctx, dir, func(root string) error {
		if err := quota.Download(f.Size); err != nil {
			return err
		}
		if err := os.Mkdir(root, 0o755); err != nil {
			return err
		}
		return pullLayers(ctx, f.source, f.layers, q.Ref, &unpacker{root: root, charge: quota.Write}, noProgress{io.Discard})
	})
}

// noProgress is a [Progress] that shows nothing.
type noProgress struct{ io.Writer }

func (noProgress) Begin(string, int64) {}
func (noProgress) End()                {}

// Status returns the HTTP status with which a registry has refused something, or 0 if err is no such reply.
func Status(err error) int {
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		return reply.StatusCode
	}
	return 0
}
