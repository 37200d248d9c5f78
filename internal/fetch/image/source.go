// Package image pins container images and unpacks them into a cache.
//
// An image is hostile. Every manifest and blob is checked against its digest
// and size before it is used, and no layer can write outside its root.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// maxDocument bounds a manifest, an index or a configuration.
const maxDocument = 8 << 20

// A source is a registry's repository or a layout. Nothing that it returns has been verified.
type source interface {
	// top returns the digest of what the image's name now stands for.
	top(ctx context.Context) (digest.Digest, error)
	manifest(ctx context.Context, d digest.Digest) ([]byte, error)
	blob(ctx context.Context, d digest.Digest) (io.ReadCloser, error)
}

func open(workspace string, img plan.Image, login pins.Login) (source, error) {
	if img.Kind == plan.LayoutImage {
		return layoutDir{workspace, img.Dir, img.Tag}, nil
	}
	ref, err := name.ParseReference(img.Ref)
	if err != nil {
		return nil, err
	}
	puller, err := remote.NewPuller(remoteOptions(login)...)
	return &registry{ref: ref, puller: puller}, err
}

func remoteOptions(login pins.Login) []remote.Option {
	options := []remote.Option{remote.WithUserAgent("agentspec")}
	if login == pins.LoggedIn {
		options = append(options, remote.WithAuthFromKeychain(keychain{}))
	}
	if base, ok := remote.DefaultTransport.(*http.Transport); ok {
		withTimeout := base.Clone()
		withTimeout.ResponseHeaderTimeout = time.Minute
		options = append(options, remote.WithTransport(withTimeout))
	}
	return options
}

type registry struct {
	ref    name.Reference
	puller *remote.Puller
	tagged []byte // The manifest that top fetched is kept, since registries count each fetch against a quota.
}

func (r *registry) top(ctx context.Context) (digest.Digest, error) {
	desc, err := r.puller.Get(ctx, r.ref)
	if err != nil {
		return "", r.explain(err)
	}
	r.tagged = desc.Manifest
	return digest.Digest(desc.Digest.String()), nil
}

func (r *registry) manifest(ctx context.Context, d digest.Digest) ([]byte, error) {
	if digest.FromBytes(r.tagged) == d {
		return r.tagged, nil
	}
	desc, err := r.puller.Get(ctx, r.ref.Context().Digest(d.String()))
	if err != nil {
		return nil, r.explain(err)
	}
	return desc.Manifest, nil
}

func (r *registry) blob(ctx context.Context, d digest.Digest) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.ref.Context().Digest(d.String()))
	if err != nil {
		return nil, r.explain(err)
	}
	body, err := layer.Compressed()
	return body, r.explain(err)
}

func (r *registry) explain(err error) error {
	hint := `check the registry's name and your network, or use  image: "host"`
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		switch reply.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			hint = "check the image's name, or log in:  docker login " + text.Shell(r.ref.Context().RegistryStr()) +
				"; if it has become private since it was pinned, run  agentspec lock"
		case http.StatusNotFound:
			hint = "check the image's name and tag; if the pinned one is gone, run  agentspec lock"
		}
	}
	return advice.Wrap(err, hint)
}

type layoutDir struct{ workspace, dir, tag string }

// open stays inside the workspace, whatever symlinks the layout holds.
func (l layoutDir) open(name string) (io.ReadCloser, error) {
	root, err := os.OpenRoot(l.workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if info, err := root.Stat(path.Join(l.dir, name)); err == nil && !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "open", Path: path.Join(l.dir, name), Err: fsutil.ErrNotRegular}
	}
	f, err := root.Open(path.Join(l.dir, name))
	const hint = "an OCI layout is a directory with index.json and blobs; after rebuilding one, run  agentspec lock"
	return f, advice.Wrap(err, hint)
}

func readDocument(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return fsutil.ReadAll(r, maxDocument)
}

func (l layoutDir) top(context.Context) (digest.Digest, error) {
	data, err := readDocument(l.open(v1.ImageIndexFile))
	if err != nil {
		return "", err
	}
	var index v1.Index
	if err := json.Unmarshal(data, &index); err != nil {
		return "", fmt.Errorf("%s: %w", v1.ImageIndexFile, err)
	}
	var tags []string
	for _, m := range index.Manifests {
		tag := m.Annotations[v1.AnnotationRefName]
		if l.tag == "" && (len(index.Manifests) == 1 || tag == "latest") || l.tag != "" && tag == l.tag {
			return m.Digest, nil
		}
		if tag != "" {
			tags = append(tags, tag)
		}
	}
	hint := "give each image in it a tag"
	if len(tags) > 0 {
		hint = fmt.Sprintf(`name one of its tags, %s, as in "oci:./%s:%s"`, text.Some(tags), l.dir, tags[0])
	}
	if l.tag == "" {
		return "", advice.Errorf(hint, "the layout holds %s", text.Count(len(index.Manifests), "image"))
	}
	return "", advice.Errorf(hint, "the layout has no tag %q", l.tag)
}

func (l layoutDir) manifest(ctx context.Context, d digest.Digest) ([]byte, error) {
	return readDocument(l.blob(ctx, d))
}

func (l layoutDir) blob(_ context.Context, d digest.Digest) (io.ReadCloser, error) {
	return l.open(path.Join(v1.ImageBlobsDir, d.Algorithm().String(), d.Encoded()))
}
