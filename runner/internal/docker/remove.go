package docker

import (
	"slices"

	"github.com/moby/moby/api/types/events"
)

func (e *engine) removeContainer(x *exchange, c *container) error {
	if x.flag("link") {
		return invalid("containers have no links here; disconnect one from its network instead")
	}
	return x.done(e.remove(c, x.flag("force")))
}

// remove returns when a container is gone, also if another request or its own exit began that.
func (e *engine) remove(c *container, force bool) error {
	e.mu.Lock()
	if c.run != nil && !force && !c.removing {
		defer e.mu.Unlock()
		return conflict("cannot remove container %q: container is running: stop the container before removing or force remove", "/"+c.name)
	}
	first := c.beginRemoval()
	e.mu.Unlock()
	if first {
		e.finishRemoval(c)
	}
	<-c.gone
	return nil
}

// beginRemoval bars every later start, and reports whether the caller is the one to call finishRemoval. The caller holds mu.
func (c *container) beginRemoval() bool {
	first := !c.removing
	c.removing = true
	c.cancel()
	return first
}

func (e *engine) finishRemoval(c *container) {
	c.mustLock() // A start that was under way has now succeeded or failed.
	if r := c.run; r != nil {
		c.unlock()
		e.signal(c, r, sigkill)
		<-r.exit.done
		c.mustLock()
	}
	defer c.unlock()
	e.closeSandbox(c, "it was removed")
	c.mounts.Release()

	e.mu.Lock()
	defer e.mu.Unlock()
	c.endStreams()
	c.log.Close()
	for len(c.execs) > 0 {
		e.forgetExec(c.execs[0])
	}
	e.retained -= c.size
	e.containers = slices.DeleteFunc(e.containers, func(other *container) bool { return other == c })
	e.setState(c, StateRemoved)
	e.announce(c, events.ActionDestroy, nil)
	close(c.gone)
}
