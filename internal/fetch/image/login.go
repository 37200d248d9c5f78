package image

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// Refused reports whether err is an answer that a login could change. Some registries
// deny that a private repository exists, and some limit the rate of anonymous requests.
func Refused(err error) bool {
	reply, ok := errors.AsType[*transport.Error](err)
	refusals := []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests}
	return ok && slices.Contains(refusals, reply.StatusCode)
}

// HasLogin reports whether the user has a login for the registry of ref. It contacts no registry.
func HasLogin(ctx context.Context, ref string) (bool, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return false, err
	}
	login, err := keychain{}.ResolveContext(ctx, parsed.Context())
	return err == nil && login != authn.Anonymous, err
}

// Probe asks the registry of ref, with no login, whether it has that digest.
func Probe(ctx context.Context, ref string, d plan.Digest) error {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return err
	}
	_, err = remote.Head(parsed.Context().Digest(string(d)), append(remoteOptions(pins.Anonymous), remote.WithContext(ctx))...)
	return err
}

// entryName returns the name of an image's directory in the cache. What was fetched with a login is kept apart
// and under its repository, so that no other spec gets it by knowing its digest.
func entryName(ref string, d plan.Digest, login pins.Login) string {
	if login == pins.LoggedIn {
		return digest.FromString(pins.Repository(ref).Name + "@" + string(d)).Encoded()
	}
	return digest.Digest(d).Encoded()
}
