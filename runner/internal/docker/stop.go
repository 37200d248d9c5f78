package docker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
)

const (
	sigkill            = "SIGKILL"
	defaultStopSeconds = 10
)

// A stopOrder is a signal, and the time until a kill follows. If that is negative, none does.
type stopOrder struct {
	signal string
	grace  time.Duration
}

func parseSignal(text string) (string, error) {
	signal, err := create.Signal(text)
	if err != nil {
		return "", invalid("%w", err)
	}
	return signal, nil
}

func parseStop(x *exchange, c *container) (stopOrder, error) {
	config := c.request.Config
	signal, err := parseSignal(cmp.Or(x.param("signal"), config.StopSignal, "SIGTERM"))
	if err != nil {
		return stopOrder{}, err
	}
	seconds := defaultStopSeconds
	if config.StopTimeout != nil {
		seconds = *config.StopTimeout
	}
	seconds, err = x.number("t", seconds)
	return stopOrder{signal, time.Duration(seconds) * time.Second}, err
}

func (e *engine) stopContainer(x *exchange, c *container) error {
	order, err := parseStop(x, c)
	if err != nil {
		return err
	}
	return x.done(e.stop(x.Context(), c, order))
}

// stop returns when a container has exited. The kill comes even if ctx ends before.
func (e *engine) stop(ctx context.Context, c *container, order stopOrder) error {
	r := e.runOf(c)
	if r == nil {
		return errUnchanged
	}
	e.signal(c, r, order.signal)
	if order.grace >= 0 {
		e.killAfter(c, r, order.grace)
	}
	if err := await(ctx, r.exit.done); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.announce(c, events.ActionStop, nil)
	return nil
}

// killAfter keeps one timer for a run, which is that of the earliest deadline.
func (e *engine) killAfter(c *container, r *run, grace time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	at := time.Now().Add(grace)
	switch {
	case c.run != r:
	case r.killTimer == nil:
		r.killAt = at
		r.killTimer = time.AfterFunc(grace, func() { e.signal(c, r, sigkill) })
	case at.Before(r.killAt):
		r.killAt = at
		r.killTimer.Reset(grace)
	}
}

func (e *engine) signal(c *container, r *run, name string) {
	e.mu.Lock()
	running := c.run == r
	if running {
		e.announce(c, events.ActionKill, map[string]string{"signal": name})
	}
	if running && name == sigkill {
		c.log.Hurry()
	}
	e.mu.Unlock()
	if running {
		r.process.Signal(name)
	}
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *engine) killContainer(x *exchange, c *container) error {
	signal, err := parseSignal(cmp.Or(x.param("signal"), sigkill))
	if err != nil {
		return err
	}
	r := e.runOf(c)
	if r == nil {
		return notRunning(c)
	}
	e.signal(c, r, signal)
	if signal != sigkill {
		return x.done(nil)
	}
	return x.done(await(x.Context(), r.exit.done))
}

func (e *engine) restartContainer(x *exchange, c *container) error {
	order, err := parseStop(x, c)
	if err != nil {
		return err
	}
	e.count(&c.restarts, 1)
	defer e.count(&c.restarts, -1)
	// While this is counted, an exit does not remove a container that has AutoRemove.
	e.count(&c.stops, 1)
	err = e.stop(c.ctx, c, order)
	e.count(&c.stops, -1)
	if err == nil || errors.Is(err, errUnchanged) {
		err = e.start(c.ctx, c)
	}
	if err != nil && !errors.Is(err, errUnchanged) {
		return cmp.Or(e.checkPresent(c), err)
	}
	e.mu.Lock()
	e.announce(c, events.ActionRestart, nil)
	e.mu.Unlock()
	return x.done(nil)
}

// count changes a counter that mu guards.
func (e *engine) count(counter *int, change int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	*counter += change
}
