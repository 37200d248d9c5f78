package docker

import (
	"net/http"

	"github.com/moby/moby/api/types/build"
	containerapi "github.com/moby/moby/api/types/container"
	imageapi "github.com/moby/moby/api/types/image"
	networkapi "github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"
)

// Testcontainers for Java cleans up with these calls when it has no Ryuk. Each skips what refuses to be removed.

func (e *engine) pruneContainers(x *exchange) error {
	filters, err := x.filters("label", "label!")
	if err != nil {
		return err
	}
	var report containerapi.PruneReport
	for _, c := range e.allContainers() {
		if filters.Labels(c.request.Config.Labels) && e.remove(c, false) == nil {
			report.ContainersDeleted = append(report.ContainersDeleted, c.id)
		}
	}
	return x.reply(http.StatusOK, report)
}

func (e *engine) pruneNetworks(x *exchange) error {
	filters, err := x.filters("label", "label!")
	if err != nil {
		return err
	}
	var report networkapi.PruneReport
	all, _ := e.allNetworks()
	for _, n := range all {
		if filters.Labels(n.Labels) && e.deleteNetwork(n.ID) == nil {
			report.NetworksDeleted = append(report.NetworksDeleted, n.Name)
		}
	}
	return x.reply(http.StatusOK, report)
}

// pruneVolumes takes named volumes only if it is told to, since version 1.42. An anonymous one goes with its container.
func (e *engine) pruneVolumes(x *exchange) error {
	filters, err := x.filters("label", "label!", "all")
	if err != nil {
		return err
	}
	takesNamed := !x.since(42) || !filters.Is("all", false)
	var report volume.PruneReport
	for _, v := range e.volumes.List() {
		if takesNamed && filters.Labels(v.Labels) && e.deleteVolume(v.Name) == nil {
			report.VolumesDeleted = append(report.VolumesDeleted, v.Name)
			report.SpaceReclaimed += uint64(v.Size)
		}
	}
	return x.reply(http.StatusOK, report)
}

// pruneImages takes only dangling images unless it is told otherwise, and a pulled image never is one.
func (e *engine) pruneImages(x *exchange) error {
	filters, err := x.filters("label", "label!", "dangling")
	if err != nil {
		return err
	}
	var report imageapi.PruneReport
	for _, image := range e.summarizeImages() {
		if !filters.Is("dangling", true) && filters.Labels(image.Labels) {
			deleted, _ := e.forgetImage(image.ID, false)
			report.ImagesDeleted = append(report.ImagesDeleted, deleted...)
		}
	}
	return x.reply(http.StatusOK, report)
}

func pruneBuilds(x *exchange) error { return x.reply(http.StatusOK, build.CachePruneReport{}) }
