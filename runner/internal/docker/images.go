package docker

import (
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types"
	"github.com/moby/moby/api/types/events"
	imageapi "github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
)

// parseReference spells a name in full. As in Docker, a digest makes a tag beside it count for nothing.
func parseReference(name string) (reference.Named, error) {
	full, err := reference.ParseDockerRef(name)
	if err != nil {
		return nil, invalid("invalid reference format: %.300q is not the name of an image", name)
	}
	return full, nil
}

// pulledName joins the two parameters in which a pull names its image.
func pulledName(x *exchange) (reference.Named, error) {
	full, err := parseReference(x.param("fromImage"))
	tag := x.param("tag")
	switch {
	case err != nil || tag == "":
		return full, err
	case strings.Contains(tag, ":"):
		return parseReference(full.Name() + "@" + tag)
	}
	return parseReference(full.Name() + ":" + tag)
}

// pullImage replies only once the pull is over, so that a failure has a status and no client takes it for a passing one.
func (e *engine) pullImage(x *exchange) error {
	if x.param("fromSrc") != "" {
		return unserved("%s", noNewImages)
	}
	name, err := pulledName(x)
	if err != nil {
		return err
	}
	image, err := e.Images.Pull(x.Context(), name.String())
	switch {
	case errors.Is(err, ErrDenied):
		return forbidden("%w", err)
	case errors.Is(err, fs.ErrNotExist):
		return notFound("%w", err)
	case err != nil:
		return err
	}
	if err := checkPlatform(image, x.param("platform")); err != nil {
		return err
	}
	familiar := reference.FamiliarString(name)
	e.mu.Lock()
	known := e.images[name.String()] != nil
	e.images[name.String()] = image
	e.mu.Unlock()
	e.events.add(event{kind: events.ImageEventType, action: events.ActionPull, id: familiar, name: familiar})

	// The client for Java takes a pull to have failed unless it ends with one of these two.
	outcome := "Downloaded newer image"
	if known {
		outcome = "Image is up to date"
	}
	x.begin(http.StatusOK, types.MediaTypeJSON)
	if err := x.send(jsonstream.Message{Status: "Digest: " + image.Manifest.String()}); err != nil {
		return err
	}
	return x.send(jsonstream.Message{Status: "Status: " + outcome + " for " + familiar})
}

// checkPlatform refuses a request for another platform than the image's, such as "linux/arm64".
func checkPlatform(image *Image, platform string) error {
	aliases := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}
	parts := strings.Split(strings.ToLower(platform), "/")
	for _, part := range parts[:min(len(parts), 2)] {
		if part != "" && part != "linux" && part != image.Config.Architecture && aliases[part] != image.Config.Architecture {
			return invalid("the platform %.40q cannot run here; leave it out, to get linux/%.40s", platform, image.Config.Architecture)
		}
	}
	return nil
}

// findImage returns an image by a name or an ID, with the references that this stands for. The caller holds mu.
func (e *engine) findImage(name string) (*Image, []string, error) {
	if full, err := parseReference(name); err == nil {
		if image := e.images[full.String()]; image != nil {
			return image, []string{full.String()}, nil
		}
		for key, image := range e.images {
			if repository(key)+"@"+image.Manifest.String() == full.String() {
				return image, []string{key}, nil
			}
		}
	}
	prefix := "sha256:" + strings.TrimPrefix(name, "sha256:")
	var found *Image
	for _, image := range e.images {
		if prefix == "sha256:" || !strings.HasPrefix(image.ID.String(), prefix) {
			continue
		}
		if found != nil && found.ID != image.ID {
			return nil, nil, invalid("the IDs of several images start with %s; give more of it", name)
		}
		found = image
	}
	if found == nil {
		return nil, nil, notFound("No such image: %.300s", name)
	}
	return found, e.referencesOf(found), nil
}

// repository returns a full reference without its tag or digest.
func repository(full string) string {
	if name, _, pinned := strings.Cut(full, "@"); pinned {
		return name
	}
	return full[:strings.LastIndex(full, ":")]
}

// referencesOf returns all by which an image was pulled. The caller holds mu.
func (e *engine) referencesOf(image *Image) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.images)), func(key string) bool { return e.images[key].ID != image.ID })
}

// usersOf counts the containers of an image. The caller holds mu.
func (e *engine) usersOf(image *Image) (count int) {
	for _, c := range e.containers {
		if c.image.ID == image.ID {
			count++
		}
	}
	return count
}

func (e *engine) removeImage(x *exchange) error {
	report, err := e.forgetImage(x.PathValue("name"), x.flag("force"))
	if err != nil {
		return err
	}
	return replyList(x, report)
}

// forgetImage takes an image off the list. Its files stay until the run ends.
func (e *engine) forgetImage(name string, force bool) (report []imageapi.DeleteResponse, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	image, references, err := e.findImage(name)
	if err != nil {
		return nil, err
	}
	last := len(references) == len(e.referencesOf(image))
	if last && !force && e.usersOf(image) > 0 {
		return nil, conflict("conflict: unable to remove %s: a container is using it; remove that first", name)
	}
	for _, key := range references {
		delete(e.images, key)
		report = append(report, imageapi.DeleteResponse{Untagged: familiarName(key)})
	}
	if last {
		report = append(report, imageapi.DeleteResponse{Deleted: image.ID.String()})
	}
	return report, nil
}

// familiarName leaves Docker Hub's defaults out of a full reference.
func familiarName(full string) string {
	name, err := reference.ParseNormalizedNamed(full)
	if err != nil {
		return full
	}
	return reference.FamiliarString(name)
}
