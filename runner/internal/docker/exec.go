package docker

import (
	"net/http"
	"slices"

	containerapi "github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/docker/create"
)

// An exec is a command that can run once, beside a container's own.
type exec struct {
	id        string
	container *container
	request   containerapi.ExecCreateRequest
	size      int // The request counts so much towards maxRetained.

	// The engine's mu guards the rest.
	started bool
	process Process       // It is set only while the command runs.
	resized *channel.Size // A client may send this before there is a process.
	status  *int
}

func (ex *exec) isRunning() bool { return ex.started && ex.status == nil }

func (e *engine) createExec(x *exchange, c *container) error {
	request, size, err := parseBody(x, create.ParseExec)
	if err != nil {
		return err
	}
	ex := &exec{id: newID(), container: c, request: request, size: size}
	if err := e.registerExec(ex); err != nil {
		return err
	}
	return x.reply(http.StatusCreated, containerapi.ExecCreateResponse{ID: ex.id})
}

// registerExec makes room by forgetting the container's oldest execs that do not run.
func (e *engine) registerExec(ex *exec) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := ex.container
	if c.run == nil {
		return notRunning(c)
	}
	for len(c.execs) >= maxKeptExecs || e.retained+ex.size > maxRetained {
		oldest := slices.IndexFunc(c.execs, func(other *exec) bool { return !other.isRunning() })
		if oldest < 0 {
			return errRetained
		}
		e.forgetExec(c.execs[oldest])
	}
	c.execs = append(c.execs, ex)
	e.execs[ex.id] = ex
	e.retained += ex.size
	return nil
}

// forgetExec needs mu to be held.
func (e *engine) forgetExec(ex *exec) {
	c := ex.container
	c.execs = slices.DeleteFunc(c.execs, func(other *exec) bool { return other == ex })
	delete(e.execs, ex.id)
	e.retained -= ex.size
}

func noSuchExec(id string) error { return notFound("No such exec instance: %.100s", id) }

// onExec gives a route the exec that its path names.
func (e *engine) onExec(answer func(*exchange, *exec) error) route {
	return func(x *exchange) error {
		e.mu.Lock()
		ex := e.execs[x.PathValue("id")]
		e.mu.Unlock()
		if ex == nil {
			return noSuchExec(x.PathValue("id"))
		}
		return answer(x, ex)
	}
}

func (e *engine) inspectExec(x *exchange, ex *exec) error {
	request := ex.request
	details := containerapi.ExecInspectResponse{
		ID:          ex.id,
		ContainerID: ex.container.id,
		OpenStdin:   request.AttachStdin,
		OpenStdout:  request.AttachStdout,
		OpenStderr:  request.AttachStderr,
		ProcessConfig: &containerapi.ExecProcessConfig{
			Tty: request.Tty, Entrypoint: request.Cmd[0], Arguments: request.Cmd[1:], User: request.User, Privileged: new(false),
		},
	}
	e.mu.Lock()
	details.Running = ex.isRunning()
	details.ExitCode = ex.status
	e.mu.Unlock()
	return x.reply(http.StatusOK, details)
}

func (e *engine) resizeExec(x *exchange, ex *exec) error {
	size, err := x.size()
	if err != nil {
		return err
	}
	e.mu.Lock()
	ex.resized = &size
	process := ex.process
	e.mu.Unlock()
	if process != nil {
		process.Resize(size)
	}
	x.begin(http.StatusOK, "")
	return nil
}
