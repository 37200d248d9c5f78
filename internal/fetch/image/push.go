package image

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// Push stores img in a repository, with the user's Docker login. It is given a tag, since
// registries collect what has none; made from its digest, that replaces no other.
func Push(ctx context.Context, repository string, img v1.Image) (plan.Digest, error) {
	repo, err := name.NewRepository(repository)
	if err != nil {
		return "", err
	}
	d, err := img.Digest()
	if err != nil {
		return "", err
	}
	err = remote.Write(repo.Tag("agentspec-"+d.Hex[:32]), img, append(remoteOptions(pins.LoggedIn), remote.WithContext(ctx))...)
	hint := "check the registry's name and your network"
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		hint = "check that the repository is there"
		if reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden {
			hint = "log in as someone who may push there:  docker login " + text.Shell(repo.RegistryStr())
		}
	}
	return plan.Digest(d.String()), advice.Wrap(err, hint)
}

// Stored reports whether a repository is known to have an image.
func Stored(ctx context.Context, repository string, d plan.Digest) bool {
	ref, err := name.NewDigest(repository + "@" + string(d))
	if err == nil {
		_, err = remote.Head(ref, append(remoteOptions(pins.LoggedIn), remote.WithContext(ctx))...)
	}
	return err == nil
}
