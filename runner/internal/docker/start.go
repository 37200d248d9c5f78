package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	containerapi "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/docker/logs"
)

// statusNotStarted is Docker's exit status for a container that failed before its command was tried.
const statusNotStarted = 128

// A run is the time from one start of a container to its exit.
type run struct {
	started time.Time // It precedes all output, since clients ask for the log from then on.
	sandbox Sandbox
	process Process
	ports   []publishedPort
	output  *outputCopy
	exit    *exit

	ctx    context.Context // It ends with the process, before the mounts are saved.
	cancel context.CancelFunc

	// The engine's mu guards these, which are set once the container is told to stop.
	killAt    time.Time
	killTimer *time.Timer
}

func (e *engine) startContainer(x *exchange, c *container) error {
	return x.done(e.start(x.Context(), c))
}

// start runs a container's command. ctx bounds only the wait for its lock: as in Docker, a start outlasts its client.
func (e *engine) start(ctx context.Context, c *container) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	err := e.startLocked(c)
	c.unlock()
	if err != nil && !errors.Is(err, errUnchanged) && c.request.HostConfig.AutoRemove {
		_ = e.remove(c, false) // It stays if another request has started it meanwhile.
	}
	return err
}

func (e *engine) startLocked(c *container) error {
	if err := e.checkPresent(c); err != nil {
		return err
	}
	if c.run != nil {
		return errUnchanged
	}
	r, err := e.launch(c)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		c.last.failure = err.Error()
		c.last.status = statusNotStarted
		if cause, ok := errors.AsType[*StartError](err); ok {
			c.last.status = cause.Status
			c.last.at = time.Now() // From now on it can give up its sandbox.
		}
		c.endStreams()
		return err
	}
	r.exit = c.next
	r.ctx, r.cancel = context.WithCancel(e.ctx)
	c.run = r
	c.started = r.started
	c.last = outcome{at: c.last.at}
	e.setState(c, containerapi.StateRunning)
	e.announce(c, events.ActionStart, nil)
	if check := c.request.Health(); check != nil {
		c.health = &containerapi.Health{Status: containerapi.Starting, Log: []*containerapi.HealthcheckResult{}}
		e.work.Go(func() { e.watchHealth(c, r, check) })
	}
	e.work.Go(func() { e.awaitExit(c, r) })
	return nil
}

// launch publishes a container's ports, fills its sandbox and starts its command.
func (e *engine) launch(c *container) (_ *run, err error) {
	r := &run{}
	r.ports, err = e.publish(c)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			e.unpublish(r.ports)
		}
	}()
	r.sandbox, err = e.ensureSandbox(c)
	if err != nil {
		return nil, err
	}
	if err := e.copyIn(c); err != nil {
		return nil, err
	}
	command := c.command(c.request.Args())
	if c.request.Config.Tty {
		command.Terminal = terminalSize(c.request.HostConfig.ConsoleSize)
	}
	e.mu.Lock()
	names := c.ownNames()
	r.output = e.copyOfOutput(c)
	if c.input != nil {
		command.Stdin = c.input
	}
	e.mu.Unlock()
	command.Stdout = r.output.beside(c.log.Writer(logs.Stdout))
	command.Stderr = r.output.beside(c.log.Writer(logs.Stderr))
	r.started = time.Now()
	r.process, err = r.sandbox.Start(command, names)
	if err != nil {
		err = startFailure(command, err)
		fmt.Fprintf(r.output.beside(io.Discard), "%s: %v\n", product, err) // The client has the reply, but the user has only the copy.
		r.output.close()
		return nil, err
	}
	return r, nil
}

// command returns one with the container's variables, directory, user and mounts.
func (c *container) command(args []string) Command {
	config := c.request.Config
	command := Command{Args: args, Env: config.Env, Dir: config.WorkingDir, User: config.User}
	for _, m := range c.request.Mounts {
		if m.Source != "" {
			command.Mounts = append(command.Mounts, m.Target)
		}
	}
	return command
}

// terminalSize takes rows and columns, which are 0 if the client does not know them.
func terminalSize(size [2]uint) *channel.Size {
	if size[0] == 0 || size[1] == 0 {
		return &channel.Size{Rows: 24, Columns: 80}
	}
	return &channel.Size{Rows: uint32(size[0]), Columns: uint32(size[1])}
}

// startFailure adds the words from which Docker's CLI derives its own exit status.
func startFailure(command Command, err error) error {
	cause, ok := errors.AsType[*StartError](err)
	if !ok {
		return err
	}
	program := command.Args[0]
	brief := &StartError{Status: cause.Status, Reason: strings.TrimPrefix(cause.Reason, program+": ")}
	switch {
	case cause.Status == 127:
		return invalid("exec: %.200q: executable file not found: %w", program, brief)
	case cause.Status == 126 && !strings.HasSuffix(brief.Reason, "permission denied"):
		return invalid("exec: %.200q: permission denied: %w", program, brief)
	}
	return invalid("exec: %.200q: %w", program, brief)
}

// awaitExit records a container's exit. It saves the mounts first, so that a client that waits finds their files.
func (e *engine) awaitExit(c *container, r *run) {
	result := outcome{status: r.process.Wait()}
	r.cancel()
	e.unpublish(r.ports)
	c.mustLock()
	if err := e.copyOut(c); err != nil {
		result.unsaved = err.Error()
		c.log.Hurry() // No client may be awaited while the container is locked.
		fmt.Fprintf(r.output.beside(c.log.Writer(logs.Stderr)), "%s: %v\n", product, err)
	}
	r.output.close()
	result.at = time.Now()

	e.mu.Lock()
	e.recordExit(c, result)
	autoRemove := c.request.HostConfig.AutoRemove && c.stops == 0 && c.beginRemoval()
	e.mu.Unlock()
	c.unlock()
	if autoRemove {
		e.finishRemoval(c)
	}
}

// recordExit needs both mu and the container's lock.
func (e *engine) recordExit(c *container, result outcome) {
	r := c.run
	if r.killTimer != nil {
		r.killTimer.Stop()
	}
	c.run = nil
	c.last = result
	c.next = newExit()
	if c.health != nil {
		c.health = &containerapi.Health{Status: containerapi.Unhealthy, FailingStreak: c.health.FailingStreak, Log: c.health.Log}
	}
	c.endStreams()
	e.setState(c, containerapi.StateExited)
	e.announce(c, events.ActionDie, map[string]string{"exitCode": strconv.Itoa(result.status)})
	r.exit.outcome = result
	close(r.exit.done)
}

// endStreams lets go of the clients that are attached or follow the log. The caller holds mu.
func (c *container) endStreams() {
	c.log.End()
	if c.input != nil {
		c.input.end()
		c.input = newInput()
	}
}
