package docker

import (
	"net/http"

	"github.com/moby/moby/api/types"
	containerapi "github.com/moby/moby/api/types/container"
)

// waitForContainer sends its status at once. A client starts the container only then, so that it cannot miss the exit.
func (e *engine) waitForContainer(x *exchange, c *container) error {
	e.mu.Lock()
	next := c.next
	last := c.last
	running := c.run != nil
	e.mu.Unlock()

	done := next.done
	switch containerapi.WaitCondition(x.param("condition")) {
	case containerapi.WaitConditionNextExit:
	case containerapi.WaitConditionRemoved:
		done = nil
	case containerapi.WaitConditionNotRunning, "":
		if !running {
			return x.reply(http.StatusOK, last.response())
		}
	default:
		return invalid("invalid condition %.40q: use not-running, next-exit or removed", x.param("condition"))
	}
	x.begin(http.StatusOK, types.MediaTypeJSON)
	if err := x.flush(); err != nil {
		return err
	}
	select {
	case <-done:
		return x.send(next.response())
	case <-c.gone:
		return x.send(c.last.response()) // Nothing changes it any more.
	case <-x.Context().Done():
		return x.Context().Err()
	}
}

func (o outcome) response() containerapi.WaitResponse {
	response := containerapi.WaitResponse{StatusCode: int64(o.status)}
	if o.unsaved != "" {
		response.Error = &containerapi.WaitExitError{Message: o.unsaved}
	}
	return response
}
