package importer

import (
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	specfile "github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

var (
	noImages = refusal{
		"containers  can take the place of Docker, but no image for it was found in the repository",
		`list those that the agent may run:  containers: images: ["postgres:17"]`,
	}
	engineData  = refusal{reason: "the images and containers of a run are kept outside its sandbox"}
	engineHook  = refusal{"setup and prepare have no Docker API", "have the agent run it, or put it in  start"}
	enginePort  = refusal{reason: "that port is the Docker API of containers, which only the sandbox may reach"}
	unknownName = refusal{"its name is not written out in full", `add it to  containers: images  where "NAME:*" allows every version`}
)

// installsEngine reports whether a Feature is one that gives a dev container Docker.
func installsEngine(id string) bool {
	names := []string{"docker-in-docker", "docker-outside-of-docker", "docker-from-docker"}
	return slices.Contains(names, path.Base(feature.Name(id)))
}

// askForEngine records a setting that gives a container Docker. Only the agent can have containers in its place.
func (im *importer) askForEngine(setting string) {
	if im.owner != "" {
		im.omit(setting, dockerSocket)
		return
	}
	im.engineSettings = append(im.engineSettings, setting)
}

// writeContainers gives a container that asks for Docker the images that its repository names, and no others.
func (im *importer) writeContainers(ctx context.Context) {
	if len(im.engineSettings) == 0 {
		return
	}
	found := im.findImages(ctx)
	if len(found) > specfile.MaxImagePatterns {
		im.omit(text.Count(len(found)-specfile.MaxImagePatterns, "further image"), refusal{
			fmt.Sprintf("containers can list %d images", specfile.MaxImagePatterns),
			`use a wildcard, such as "ghcr.io/acme/*"`,
		})
		found = found[:specfile.MaxImagePatterns]
	}
	outcome := noImages
	if len(found) > 0 {
		im.allowImages(found)
		outcome = refusal{
			fmt.Sprintf("containers  takes the place of Docker, with %s that the repository names. "+
				"It builds no image, runs nothing privileged and installs no client", text.Count(len(found), "image")),
			"add any other image to  containers: images  and, if the agent needs the docker command, install that in  setup",
		}
	}
	for _, setting := range im.engineSettings {
		im.omit(setting, outcome)
	}
}

func (im *importer) allowImages(images []foundImage) {
	containers := im.d.At("containers")
	containers.Comment = "A Docker API for Testcontainers and docker compose. Each container is a sandbox of its own, with no network."
	for _, image := range images {
		containers.At("images").Include(draft.Quote(image.name)).Remark = text.Clip(image.file, 160)
	}
	port := strconv.Itoa(int(netip.MustParseAddrPort(inside.DockerAddress).Port()))
	if im.d.At("ports").Remove(port) {
		im.omit("port "+port, enginePort)
	}
}
