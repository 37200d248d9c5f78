package docker

import (
	"context"
	"fmt"
	"path"
	"sync"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// This file keeps the number of sandboxes within the limit.

// A heldSandbox is closed by its container or by the end of the run, whichever comes first.
type heldSandbox struct {
	Sandbox
	close func()
}

// ensureSandbox returns a container's sandbox, which it opens at the first need. The caller has locked the container.
func (e *engine) ensureSandbox(c *container) (Sandbox, error) {
	if err := e.checkPresent(c); err != nil {
		return nil, err
	}
	if c.sandbox != nil && c.run == nil && isClosed(c.sandbox.Gone()) {
		e.closeSandbox(c, "its sandbox has ended, perhaps for want of memory")
	}
	e.mu.Lock()
	config := SandboxConfig{Name: c.name, Image: c.image, Peers: peers{e, c}}
	lost := c.lost
	e.mu.Unlock()
	if lost != nil {
		return nil, lost
	}
	if c.sandbox != nil {
		return c.sandbox, nil
	}
	if err := e.reserveSandbox(c.ctx); err != nil {
		return nil, err
	}
	config.Dirs, config.Files = e.pathsToMake(c)
	sandbox, err := e.Sandboxes.Open(c.ctx, config)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		e.sandboxes--
		return nil, fmt.Errorf("cannot start the container's sandbox: %w", err)
	}
	closeOnce := sync.OnceFunc(sandbox.Close)
	forget := context.AfterFunc(e.ctx, closeOnce)
	c.sandbox = &heldSandbox{Sandbox: sandbox, close: func() {
		forget()
		closeOnce()
	}}
	return sandbox, nil
}

// pathsToMake returns a container's working directory and the targets of its mounts.
func (e *engine) pathsToMake(c *container) (dirs, files []string) {
	dirs = []string{path.Join("/", c.request.Config.WorkingDir)}
	for _, m := range c.request.Mounts {
		if e.bindsOneFile(c.ctx, m) {
			files = append(files, m.Target)
		} else {
			dirs = append(dirs, m.Target)
		}
	}
	return dirs, files
}

func (e *engine) bindsOneFile(ctx context.Context, m mounts.Mount) bool {
	if m.Kind != mounts.Bind {
		return false
	}
	info, err := e.Agent.WorkspaceFiles().Stat(ctx, m.Source) // The copy reports a source that is wrong.
	return err == nil && info.Mode.IsRegular()
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// reserveSandbox counts one more sandbox. At the limit, it first closes that of the container that exited longest ago.
//
// Its caller has locked a container that never had a sandbox, and it locks only one that has had one. So no two wait for each other.
func (e *engine) reserveSandbox(ctx context.Context) error {
	for {
		e.mu.Lock()
		if e.sandboxes < e.options.Max {
			e.sandboxes++
			e.mu.Unlock()
			return nil
		}
		idle := e.longestIdle()
		e.mu.Unlock()
		if idle == nil {
			return tooMany("this run may have %d containers at once, and has as many; stop or remove one, or raise containers.max in the spec", e.options.Max)
		}
		if err := e.evict(ctx, idle); err != nil {
			return err
		}
	}
}

// isIdle reports whether a container has a sandbox that it can give up. The caller holds mu.
func (c *container) isIdle() bool {
	return c.sandbox != nil && c.run == nil && (c.removing || c.transfers == 0 && !c.last.at.IsZero())
}

// longestIdle prefers a container that is being removed, since that loses nothing. The caller holds mu.
func (e *engine) longestIdle() (longest *container) {
	for _, c := range e.containers {
		switch {
		case !c.isIdle():
		case c.removing:
			return c
		case longest == nil || c.last.at.Before(longest.last.at):
			longest = c
		}
	}
	return longest
}

// evict closes the sandbox of a container, if that is still idle once it is locked.
func (e *engine) evict(ctx context.Context, c *container) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	e.mu.Lock()
	idle := c.isIdle()
	e.mu.Unlock()
	if idle {
		e.closeSandbox(c, fmt.Sprintf("it gave up its sandbox while it was stopped, since the spec's containers.max is %d", e.options.Max))
	}
	return nil
}

// closeSandbox ends the sandbox of a container that is locked and does not run.
func (e *engine) closeSandbox(c *container, why string) {
	if c.sandbox == nil {
		return
	}
	_ = e.copyOut(c) // Each exit has saved the mounts or told of its failure, so this is only a last try.
	c.sandbox.close()
	e.mu.Lock()
	defer e.mu.Unlock()
	c.sandbox = nil
	c.lost = conflict("the files of container %s are gone: %s; remove the container and create it again", c.name, why)
	e.sandboxes--
}

// copyIn puts the mounts in the sandbox of a container that is locked and does not run.
func (e *engine) copyIn(c *container) error {
	ctx, cancel := context.WithTimeout(c.ctx, copyPatience)
	defer cancel()
	return mountError(c.mounts.CopyIn(ctx, c.sandbox))
}

// copyOut saves the mounts of a container that is locked and does not run. Nothing is saved once the run is ending.
func (e *engine) copyOut(c *container) error {
	if e.ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(e.ctx, copyPatience)
	defer cancel()
	return c.mounts.CopyOut(ctx, c.sandbox)
}
