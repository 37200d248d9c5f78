package docker

import (
	"context"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/moby/moby/api/types"
	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/runner/internal/docker/filter"
)

// An eventMessage adds the fields that the API had before version 1.52, which Compose 2 and others read.
type eventMessage struct {
	events.Message
	Status events.Action `json:"status,omitempty"`
	ID     string        `json:"id,omitempty"`
	From   string        `json:"from,omitempty"`
}

func (e *engine) followEvents(x *exchange) error {
	filters, err := x.filters("type", "event", "label", "scope", "container", "image", "network", "volume")
	if err != nil {
		return err
	}
	since, until, err := x.period()
	if err != nil {
		return err
	}
	first, number := e.events.span()
	if x.param("since") != "" || !until.IsZero() {
		number = first
	}
	ctx, cancel := endingAt(x.Context(), until)
	defer cancel()
	x.begin(http.StatusOK, types.MediaTypeJSON)
	for {
		ev, pending, err := e.events.get(number)
		switch {
		case err != nil:
			return err
		case pending != nil:
			if x.flush() != nil || await(ctx, pending) != nil {
				return nil
			}
			continue
		case !until.IsZero() && ev.at.After(until):
			return nil
		}
		number++
		if ev.at.Before(since) || !ev.passes(filters) {
			continue
		}
		// Some clients take each chunk of the reply for one event.
		if x.send(ev.message()) != nil || x.flush() != nil {
			return nil
		}
	}
}

// endingAt sets no deadline for the zero time.
func endingAt(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline)
}

func (ev event) passes(filters filter.Set) bool {
	for _, kind := range []events.Type{events.ContainerEventType, events.NetworkEventType, events.VolumeEventType} {
		isActor := func(key string) bool { return ev.kind == kind && (key == ev.name || strings.HasPrefix(ev.id, key)) }
		if !filters.Any(string(kind), isActor) {
			return false
		}
	}
	image := ev.image
	if ev.kind == events.ImageEventType {
		image = ev.name
	}
	isImage := func(name string) bool { return image == name || strings.HasPrefix(image, name+":") }
	verb, _, _ := strings.Cut(string(ev.action), ":") // An example is "health_status: healthy".
	return filters.Has("type", string(ev.kind)) && filters.Has("event", string(ev.action), verb) &&
		filters.Any("image", isImage) && filters.Has("scope", "local") && filters.Labels(ev.labels)
}

func (ev event) message() eventMessage {
	attributes := map[string]string{}
	maps.Copy(attributes, ev.labels)
	maps.Copy(attributes, ev.details)
	attributes["name"] = ev.name
	message := eventMessage{Message: events.Message{
		Type: ev.kind, Action: ev.action, Actor: events.Actor{ID: ev.id, Attributes: attributes},
		Scope: "local", Time: ev.at.Unix(), TimeNano: ev.at.UnixNano(),
	}}
	if ev.kind == events.ContainerEventType {
		attributes["image"] = ev.image
		message.Status = ev.action
		message.ID = ev.id
		message.From = ev.image
	}
	return message
}
