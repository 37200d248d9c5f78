package docker

import (
	"errors"
	"io/fs"
	"net/http"
	"time"

	"github.com/moby/moby/api/types"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/volume"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

const volumeDriver = "local"

// describeVolume gives no Mountpoint, since a volume has no path outside its containers.
func describeVolume(v mounts.VolumeInfo) volume.Volume {
	return volume.Volume{Name: v.Name, Driver: volumeDriver, Scope: "local", Labels: orEmpty(v.Labels), CreatedAt: v.Created.UTC().Format(time.RFC3339)}
}

func noSuchVolume(name string) error { return notFound("get %.300s: no such volume", name) }

func (e *engine) createVolume(x *exchange) error {
	request, _, err := parseBody(x, create.ParseVolume)
	if err != nil {
		return err
	}
	if err := checkLabels(request.Labels); err != nil {
		return err
	}
	v, err := e.volumes.Create(request.Name, request.Labels)
	if err != nil {
		return mountError(err)
	}
	e.events.add(event{kind: events.VolumeEventType, action: events.ActionCreate, id: v.Name, name: v.Name, labels: v.Labels})
	return x.reply(http.StatusCreated, describeVolume(v))
}

func (e *engine) inspectVolume(x *exchange) error {
	v, ok := e.volumes.Get(x.PathValue("name"))
	if !ok {
		return noSuchVolume(x.PathValue("name"))
	}
	return x.reply(http.StatusOK, describeVolume(v))
}

func (e *engine) listVolumes(x *exchange) error {
	filters, err := x.filters("name", "label", "driver", "dangling")
	if err != nil {
		return err
	}
	hasName := filters.Names()
	var list []volume.Volume
	for _, v := range e.volumes.List() {
		if hasName(v.Name) && filters.Labels(v.Labels) && filters.Has("driver", volumeDriver) && filters.Is("dangling", v.Users == 0) {
			list = append(list, describeVolume(v))
		}
	}
	x.begin(http.StatusOK, types.MediaTypeJSON)
	return sendList(x, `{"Warnings":null,"Volumes":[`, list, "]}\n") // This is a [volume.ListResponse].
}

func (e *engine) removeVolume(x *exchange) error {
	name := x.PathValue("name")
	err := e.deleteVolume(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && x.flag("force"):
		return x.done(nil)
	case errors.Is(err, fs.ErrNotExist):
		return noSuchVolume(name)
	case errors.Is(err, mounts.ErrInUse):
		return conflict("%w", err)
	}
	return x.done(err)
}

func (e *engine) deleteVolume(name string) error {
	v, _ := e.volumes.Get(name)
	if err := e.volumes.Remove(name); err != nil {
		return err
	}
	e.events.add(event{kind: events.VolumeEventType, action: events.ActionDestroy, id: name, name: name, labels: v.Labels})
	return nil
}
