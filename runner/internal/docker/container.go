package docker

import (
	"context"
	"strings"
	"time"

	containerapi "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
	"github.com/agentspec/agentspec/runner/internal/docker/logs"
	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// A container is created, then runs and exits any number of times, and is removed.
type container struct {
	id      string
	created time.Time
	image   *Image
	request create.Request
	size    int // The request counts so much towards maxRetained.
	mounts  *mounts.Set
	log     *logs.Log

	commandLine string // All lists share this one copy.

	ctx    context.Context // It ends when the removal begins.
	cancel context.CancelFunc
	gone   chan struct{} // It is closed when the removal is complete.
	busy   chan struct{} // It holds a value while the container is locked.

	// The engine's mu guards the rest. A change of run or sandbox also needs the container's lock.
	name      string
	state     containerapi.ContainerState
	run       *run // It is nil unless the container is running.
	started   time.Time
	last      outcome
	next      *exit
	restarts  int // So many requests to restart it are under way.
	stops     int // So many of those still wait for its exit.
	removing  bool
	health    *containerapi.Health // It is replaced, and never changed.
	input     *input               // It is for the present or the next run, and is nil if the container takes none.
	endpoints []endpoint
	execs     []*exec // The oldest is first.

	sandbox   *heldSandbox
	lost      error // This says why the container's files are gone.
	transfers int   // So many archives are in transit.
}

// An outcome is how a container ended, or failed to start.
type outcome struct {
	at      time.Time
	status  int
	failure string // This says why it did not start.
	unsaved string // This says why its mounts were not saved.
}

// An exit is one that clients can wait for.
type exit struct {
	done chan struct{}
	outcome
}

func newExit() *exit { return &exit{done: make(chan struct{})} }

func (c *container) identity() (id, name string) { return c.id, c.name }

// lock waits for the container's lock, unless ctx ends first.
func (c *container) lock(ctx context.Context) error {
	select {
	case c.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *container) mustLock() { c.busy <- struct{}{} }
func (c *container) unlock()   { <-c.busy }

// checkPresent returns an error once the container is on its way out.
func (e *engine) checkPresent(c *container) error {
	if e.ctx.Err() != nil {
		return errClosed
	}
	if c.ctx.Err() != nil {
		return conflict("container %s is marked for removal", c.id)
	}
	return nil
}

// findContainer needs mu to be held.
func (e *engine) findContainer(key string) (*container, error) {
	c, ok := lookUp(e.containers, strings.TrimPrefix(key, "/"))
	if !ok {
		return nil, notFound("No such container: %.300s", key)
	}
	return c, nil
}

// onContainer gives a route the container that its path names.
func (e *engine) onContainer(answer func(*exchange, *container) error) route {
	return func(x *exchange) error {
		e.mu.Lock()
		c, err := e.findContainer(x.PathValue("id"))
		e.mu.Unlock()
		if err != nil {
			return err
		}
		return answer(x, c)
	}
}

// runOf returns nil for a container that is not running.
func (e *engine) runOf(c *container) *run {
	e.mu.Lock()
	defer e.mu.Unlock()
	return c.run
}

func notRunning(c *container) error { return conflict("container %s is not running", c.id) }

// setState tells the run of a container's state or its new name. The caller holds mu.
func (e *engine) setState(c *container, state containerapi.ContainerState) {
	c.state = state
	if e.options.Changed == nil {
		return
	}
	change := Change{ID: c.id, Name: c.name, Image: c.image.Reference, State: state}
	if state == containerapi.StateExited {
		change.Status = c.last.status
	}
	e.options.Changed(change)
}

// announce adds an event of a container. The caller holds mu.
func (e *engine) announce(c *container, action events.Action, details map[string]string) {
	config := c.request.Config
	e.events.add(event{
		kind: events.ContainerEventType, action: action, id: c.id, name: c.name,
		image: config.Image, labels: config.Labels, details: details,
	})
}
