package docker

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	imageapi "github.com/moby/moby/api/types/image"

	"github.com/agentspec/agentspec/runner/internal/docker/filter"
)

func (e *engine) inspectImage(x *exchange) error {
	name, ok := strings.CutSuffix(x.PathValue("path"), "/json")
	if !ok {
		return refuseUnserved(x)
	}
	e.mu.Lock()
	image, _, err := e.findImage(name)
	if err != nil {
		e.mu.Unlock()
		return err
	}
	summary := e.summarizeImage(image)
	e.mu.Unlock()

	config := image.Config
	details := imageapi.InspectResponse{
		ID:           summary.ID,
		RepoTags:     summary.RepoTags,
		RepoDigests:  summary.RepoDigests,
		Created:      timestamp(createdAt(image)),
		Author:       config.Author,
		Config:       &config.Config,
		Architecture: config.Architecture,
		Variant:      config.Variant,
		Os:           config.OS,
		Size:         image.Size,
		RootFS:       imageapi.RootFS{Type: config.RootFS.Type},
	}
	for _, layer := range config.RootFS.DiffIDs {
		details.RootFS.Layers = append(details.RootFS.Layers, layer.String())
	}
	return x.reply(http.StatusOK, details)
}

func createdAt(image *Image) time.Time {
	if image.Config.Created == nil {
		return time.Unix(0, 0)
	}
	return *image.Config.Created
}

// summarizeImage needs mu to be held.
func (e *engine) summarizeImage(image *Image) imageapi.Summary {
	summary := imageapi.Summary{
		ID:         image.ID.String(),
		Created:    createdAt(image).Unix(),
		Labels:     image.Config.Config.Labels,
		Size:       image.Size,
		SharedSize: -1,
		Containers: int64(e.usersOf(image)),
		RepoTags:   []string{},
	}
	for _, key := range e.referencesOf(image) {
		pinned := key
		if !strings.Contains(key, "@") {
			summary.RepoTags = append(summary.RepoTags, familiarName(key))
			pinned = repository(key) + "@" + e.images[key].Manifest.String()
		}
		if pinned = familiarName(pinned); !slices.Contains(summary.RepoDigests, pinned) {
			summary.RepoDigests = append(summary.RepoDigests, pinned)
		}
	}
	return summary
}

// summarizeImages puts the newest first.
func (e *engine) summarizeImages() []imageapi.Summary {
	e.mu.Lock()
	defer e.mu.Unlock()
	byID := map[string]imageapi.Summary{}
	for _, image := range e.images {
		byID[image.ID.String()] = e.summarizeImage(image)
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b imageapi.Summary) int {
		return cmp.Or(cmp.Compare(b.Created, a.Created), cmp.Compare(a.ID, b.ID))
	})
}

func (e *engine) listImages(x *exchange) error {
	filters, err := x.filters("reference", "label", "dangling")
	if err != nil {
		return err
	}
	if name := x.param("filter"); name != "" { // This is how clients asked before version 1.41.
		filters["reference"] = []string{name}
	}
	var list []imageapi.Summary
	for _, image := range e.summarizeImages() {
		image.RepoTags = matchingReferences(filters, image.RepoTags)
		image.RepoDigests = matchingReferences(filters, image.RepoDigests)
		if len(image.RepoTags)+len(image.RepoDigests) > 0 && filters.Labels(image.Labels) && filters.Is("dangling", false) {
			list = append(list, image)
		}
	}
	return replyList(x, list)
}

func matchingReferences(filters filter.Set, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		full, err := reference.ParseNormalizedNamed(name)
		return err != nil || !filters.Any("reference", func(pattern string) bool {
			matches, _ := reference.FamiliarMatch(pattern, full) // A malformed pattern matches nothing.
			return matches || pattern == full.String() || pattern == full.Name()
		})
	})
}
