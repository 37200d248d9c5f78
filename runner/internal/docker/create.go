package docker

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	containerapi "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/runner/internal/docker/create"
	"github.com/agentspec/agentspec/runner/internal/docker/logs"
	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

var containerName = lazy.Regexp(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,252}$`)

func (e *engine) createContainer(x *exchange) error {
	request, size, err := parseBody(x, create.Parse)
	if err != nil {
		return err
	}
	e.mu.Lock()
	image, _, err := e.findImage(request.Config.Image)
	e.mu.Unlock()
	if err != nil {
		return err // The client pulls the image, and asks again.
	}
	if err := checkPlatform(image, x.param("platform")); err != nil {
		return err
	}
	request, err = request.WithImage(image.Config.Config)
	if err != nil {
		return invalid("%w", err)
	}
	set, warnings, err := e.attachMounts(x.Context(), request.Mounts)
	if err != nil {
		return err
	}
	c := e.newContainer(image, request, set)
	c.size = size + len(c.commandLine) + labelBytes(request.Config.Labels)
	if err := e.register(c, cmp.Or(x.param("name"), "container_"+shortID(c.id))); err != nil {
		c.cancel()
		set.Release()
		return err
	}
	warnings = append([]string{}, slices.Concat(request.Warnings, warnings)...)
	return x.reply(http.StatusCreated, containerapi.CreateResponse{ID: c.id, Warnings: warnings})
}

func (e *engine) attachMounts(ctx context.Context, list []mounts.Mount) (set *mounts.Set, warnings []string, err error) {
	for _, m := range list {
		if err := checkLabels(m.Labels); err != nil {
			return nil, nil, err
		}
	}
	workspace := mounts.Workspace{Path: e.Agent.Workspace(), Files: e.Agent.WorkspaceFiles()}
	set, warnings, err = e.volumes.Attach(ctx, workspace, list)
	return set, warnings, mountError(err)
}

// mountError gives a status to an error of package mounts.
func mountError(err error) error {
	if errors.Is(err, mounts.ErrInvalid) {
		return invalid("%w", err)
	}
	return err
}

func (e *engine) newContainer(image *Image, request create.Request, set *mounts.Set) *container {
	c := &container{
		id:      newID(),
		created: time.Now(),
		image:   image,
		request: request,
		mounts:  set,
		log:     logs.New(e.options.Dir, maxLog),
		gone:    make(chan struct{}),
		busy:    make(chan struct{}, 1),
		next:    newExit(),
	}
	c.ctx, c.cancel = context.WithCancel(e.ctx)
	c.commandLine = strings.Join(request.Args(), " ")
	c.request.Config.Hostname = cmp.Or(request.Config.Hostname, shortID(c.id))
	if request.Config.OpenStdin {
		c.input = newInput()
	}
	return c
}

// register adds a container to the engine and to its networks, if there is room for it.
func (e *engine) register(c *container, name string) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c.name, err = e.freeName(name)
	if err != nil {
		return err
	}
	if limit := max(maxContainers, e.options.Max); len(e.containers) >= limit {
		return tooMany("a run can keep at most %d containers; remove some with  docker rm", limit)
	}
	if e.retained+c.size > maxRetained {
		return errRetained
	}
	for _, wanted := range c.request.Networks {
		n, err := e.findNetwork(wanted.Network)
		if err != nil {
			return err
		}
		if err := c.join(n, wanted.Aliases); err != nil {
			return err
		}
	}
	e.retained += c.size
	e.containers = append(e.containers, c)
	e.setState(c, containerapi.StateCreated)
	e.announce(c, events.ActionCreate, nil)
	return nil
}

// freeName checks a name that a container is to have, and returns it with no slash. The caller holds mu.
func (e *engine) freeName(name string) (string, error) {
	name = strings.TrimPrefix(name, "/")
	if !containerName().MatchString(name) {
		return "", invalid("Invalid container name (%.80q): it has at most 253 letters, digits and _.-, and starts with a letter or a digit", name)
	}
	for _, other := range e.containers {
		if other.name == name {
			// Testcontainers reads these very words when it reuses a container.
			return "", conflict("Conflict. The container name %q is already in use by container %q. "+
				"You have to remove (or rename) that container to be able to reuse that name.", "/"+name, other.id)
		}
	}
	return name, nil
}

func (e *engine) renameContainer(x *exchange, c *container) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.checkPresent(c); err != nil {
		return err
	}
	name, err := e.freeName(x.param("name"))
	if err != nil {
		return err
	}
	old := c.name
	c.name = name
	e.setState(c, c.state)
	e.announce(c, events.ActionRename, map[string]string{"oldName": "/" + old})
	return x.done(nil)
}
