// Package pull gets the images of a run's containers. Begin with [New].
//
// The agent chooses each name, so a pull is a request of the agent's that the host makes. It is judged by the spec's
// patterns before anything is sent, logged, and bounded. The registry is hostile too: it cannot lead a request to a
// private address besides its own. The user's logins are used only if the spec says so.
package pull

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/imagename"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/proxy"
)

const (
	maxAtOnce   = 4
	pullTimeout = 30 * time.Minute
)

// Config is what the pulls of one run work with.
type Config struct {
	Containers  *plan.Containers // Containers is what the user has approved and the policy has passed.
	DeniedHosts []egress.Pattern // DeniedHosts are the policy's. No request goes to one.
	Platform    plan.Platform
	Cache       image.Cache
	Log         *auditlog.Log
	Network     proxy.Network
}

// Images is the [docker.Images] of one run. It must be closed.
type Images struct {
	config Config
	quota  *quota
	turns  chan struct{} // It holds a token for each pull in progress.

	ctx     context.Context // It ends with Close.
	cancel  context.CancelFunc
	pulling sync.WaitGroup

	mu      sync.Mutex
	pending map[string]chan struct{} // Each is closed when the pull of that name ends.
	held    map[string]*held
}

// A held is an image that cannot be pruned while the run lasts.
type held struct {
	docker.Image
	pinned plan.Image
	dir    string
	hold   io.Closer
}

// New contacts nothing and reads nothing.
func New(config Config) *Images {
	i := &Images{
		config: config, quota: newQuota(), turns: make(chan struct{}, maxAtOnce),
		pending: map[string]chan struct{}{}, held: map[string]*held{},
	}
	i.ctx, i.cancel = context.WithCancel(context.Background())
	return i
}

// Pull is as in [docker.Images]. A name stands for the same image for the rest of the run.
func (i *Images) Pull(ctx context.Context, reference string) (*docker.Image, error) {
	if err := i.config.Log.Err(); err != nil {
		return nil, fmt.Errorf("cannot log the pull of an image: %w", err)
	}
	r := newRequest(i.config.Log, reference)
	full, err := imagename.Full(reference)
	if err != nil {
		return nil, r.end(&denial{rule: imagesRule, reason: "it is not the name of an image"})
	}
	r.name(full)
	if !i.config.Containers.Allows(full) {
		return nil, r.end(unlisted(i.config.Containers, full))
	}
	h, err := i.once(ctx, r)
	if err := r.end(err); err != nil {
		return nil, err
	}
	return new(h.Image), nil
}

// once returns the image that the run has for a name, or else waits for its turn to fetch it.
func (i *Images) once(ctx context.Context, r *request) (*held, error) {
	for {
		h, other, err := i.claim(r.full)
		if h != nil || err != nil {
			return h, err
		}
		if other == nil {
			h, err := i.fetch(ctx, r)
			i.release(r.full, h)
			return h, err
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// claim returns the image of a name, or the end of another pull of it. With neither, the caller must fetch it and call release.
func (i *Images) claim(full string) (h *held, other <-chan struct{}, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.ctx.Err() != nil {
		return nil, nil, errors.New("the run is ending")
	}
	if i.held[full] != nil || i.pending[full] != nil {
		return i.held[full], i.pending[full], nil
	}
	if err := i.quota.pulls.take(1); err != nil {
		return nil, nil, err
	}
	i.pending[full] = make(chan struct{})
	i.pulling.Add(1)
	return nil, nil, nil
}

func (i *Images) release(full string, h *held) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if h != nil {
		i.held[full] = h
	}
	close(i.pending[full])
	delete(i.pending, full)
	i.pulling.Done()
}

func (i *Images) fetch(ctx context.Context, r *request) (*held, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, pullTimeout, fmt.Errorf("it took more than %v", pullTimeout))
	defer cancel()
	defer context.AfterFunc(i.ctx, cancel)()
	select {
	case i.turns <- struct{}{}:
		defer func() { <-i.turns }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := r.begin(); err != nil {
		return nil, err
	}
	carrier := newCarrier(i.config, &i.quota.download, r)
	defer carrier.transport.Close()
	login := pins.Login(i.config.Containers.Login)
	found, err := i.config.Cache.Find(ctx, image.Query{Ref: r.full, Platform: i.config.Platform, Login: login, Transport: carrier})
	if denied := carrier.denied.Load(); denied != nil {
		return nil, denied // The library may have lost the error, or the cache may have stood in.
	}
	if err != nil {
		return nil, explain(err, login)
	}
	h := &held{pinned: found.Image}
	h.Image = docker.Image{Reference: r.full, ID: digest.FromBytes(found.Config), Manifest: found.Manifest, Size: found.Size}
	if err := json.Unmarshal(found.Config, &h.Config); err != nil {
		return nil, fmt.Errorf("its configuration is damaged: %w", err)
	}
	carrier.layers.Store(true)
	if err := i.unpack(ctx, found, h); err != nil {
		if denied := carrier.denied.Load(); denied != nil {
			return nil, denied
		}
		return nil, explain(err, login)
	}
	if found.Stale {
		r.entry.Reason = "the registry could not be reached, so the image of its last answer is used"
	}
	return h, nil
}

// unpack gives h its files. They can be pruned before they are held, so it has a second try.
func (i *Images) unpack(ctx context.Context, found *image.Found, h *held) (err error) {
	for range 2 {
		h.dir, err = i.config.Cache.Unpack(ctx, found, i.quota)
		if err != nil {
			return err
		}
		h.hold, err = image.Hold(ctx, h.dir)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// Root returns an image that Pull gave, as an artifact names it, and its unpacked files. The caller must not change those.
func (i *Images) Root(img *docker.Image) (pinned plan.Image, dir string, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	h := i.held[img.Reference]
	if h == nil {
		return plan.Image{}, "", fmt.Errorf("this run has not pulled %s", img.Reference)
	}
	return h.pinned, h.dir, nil
}

// Close ends the pulls in progress, and lets the images be pruned.
func (i *Images) Close() {
	i.mu.Lock()
	i.cancel()
	i.mu.Unlock()
	i.pulling.Wait()

	i.mu.Lock()
	defer i.mu.Unlock()
	for _, h := range i.held {
		h.hold.Close()
	}
	clear(i.held)
}
