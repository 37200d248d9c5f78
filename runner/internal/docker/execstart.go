package docker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"

	containerapi "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
	"github.com/agentspec/agentspec/runner/internal/docker/logs"
)

// statusCannotRun is the exit status of an exec that could not begin, if the sandbox gives none.
const statusCannotRun = 126

// parseExecStart ignores other fields, since nothing here can ask for access and clients add their own.
func parseExecStart(body []byte) (options containerapi.ExecStartRequest, err error) {
	if len(body) > 0 && json.Unmarshal(body, &options) != nil {
		return options, errors.New("the request must be a JSON object, with Detach and Tty as true or false")
	}
	if size := options.ConsoleSize; size != nil && max(size[0], size[1]) > math.MaxUint16 {
		return options, fmt.Errorf("ConsoleSize can have at most %d rows and columns", math.MaxUint16)
	}
	return options, nil
}

func (e *engine) startExec(x *exchange, ex *exec) error {
	options, _, err := parseBody(x, parseExecStart)
	if err != nil {
		return err
	}
	sandbox, err := e.claimExec(ex)
	if err != nil {
		return err
	}
	command := ex.command(options)
	if options.Detach {
		process, err := e.beginExec(ex, sandbox, command)
		if err != nil {
			return err
		}
		e.work.Go(func() { e.endExec(ex, process.Wait()) })
		x.begin(http.StatusOK, "")
		return nil
	}

	client, err := x.hijack(options.Tty)
	if err != nil {
		e.endExec(ex, statusCannotRun)
		return err
	}
	defer client.close() // The status is recorded by then, which the client asks for next.
	if ex.request.AttachStdin {
		command.Stdin = client.input
	}
	if ex.request.AttachStdout {
		command.Stdout = client.stream(logs.Stdout)
	}
	if ex.request.AttachStderr {
		command.Stderr = client.stream(logs.Stderr)
	}
	process, err := e.beginExec(ex, sandbox, command)
	if err != nil {
		fmt.Fprintf(client.stream(logs.Stdout), "%v\r\n", err) // Docker tells of it on this stream too.
		return nil
	}
	e.endExec(ex, process.Wait())
	return nil
}

// command returns one whose output is dropped.
func (ex *exec) command(options containerapi.ExecStartRequest) Command {
	request := ex.request
	command := ex.container.command(request.Cmd)
	command.Env = create.MergeEnv(command.Env, request.Env)
	command.Dir = cmp.Or(request.WorkingDir, command.Dir)
	command.User = cmp.Or(request.User, command.User)
	command.Stdout = io.Discard
	command.Stderr = io.Discard
	if request.Tty {
		command.Terminal = terminalSize(*cmp.Or(options.ConsoleSize, request.ConsoleSize, &[2]uint{}))
	}
	return command
}

// claimExec marks an exec as running, and returns the sandbox to run it in.
func (e *engine) claimExec(ex *exec) (Sandbox, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := ex.container
	running := 0
	for _, other := range c.execs {
		if other.isRunning() {
			running++
		}
	}
	switch {
	case e.execs[ex.id] == nil:
		return nil, noSuchExec(ex.id)
	case ex.started:
		return nil, conflict("exec command %s has already run; create another", ex.id)
	case c.run == nil:
		return nil, notRunning(c)
	case running >= maxExecs:
		return nil, tooMany("a container can run at most %d execs at once; wait for one to end", maxExecs)
	}
	ex.started = true
	e.announce(c, events.ActionExecStart, map[string]string{"execID": ex.id})
	return c.run.sandbox, nil
}

// beginExec starts the process of an exec that was claimed. If that fails, the exec has ended.
func (e *engine) beginExec(ex *exec, sandbox Sandbox, command Command) (Process, error) {
	process, err := sandbox.Exec(command)
	if err != nil {
		status := statusCannotRun
		if cause, ok := errors.AsType[*StartError](err); ok {
			status = cause.Status
		}
		e.endExec(ex, status)
		return nil, startFailure(command, err)
	}
	e.mu.Lock()
	ex.process = process
	size := ex.resized
	e.mu.Unlock()
	if size != nil {
		process.Resize(*size)
	}
	return process, nil
}

func (e *engine) endExec(ex *exec, status int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	ex.process = nil
	ex.status = &status
	e.announce(ex.container, events.ActionExecDie, map[string]string{"execID": ex.id, "exitCode": strconv.Itoa(status)})
}
