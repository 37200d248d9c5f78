package docker

import (
	"errors"
	"fmt"
	"net/http"
)

// A refusal is an error with the status that Docker gives it. Clients match on the status, and on Docker's words.
type refusal struct {
	status int
	error
}

func (r refusal) Unwrap() error { return r.error }

// refusing returns a function like [fmt.Errorf] whose errors have a status.
func refusing(status int) func(format string, args ...any) error {
	return func(format string, args ...any) error { return refusal{status, fmt.Errorf(format, args...)} }
}

var (
	invalid   = refusing(http.StatusBadRequest)
	forbidden = refusing(http.StatusForbidden)
	notFound  = refusing(http.StatusNotFound)
	conflict  = refusing(http.StatusConflict)
	tooLarge  = refusing(http.StatusRequestEntityTooLarge)
	tooMany   = refusing(http.StatusTooManyRequests)
	failed    = refusing(http.StatusInternalServerError)
	unserved  = refusing(http.StatusNotImplemented)
)

var (
	// errUnchanged answers the start of a running container, and the stop of any other.
	errUnchanged = refusal{http.StatusNotModified, errors.New("nothing to do")}
	errClosed    = refusal{http.StatusServiceUnavailable, errors.New("the run is ending")}
	errRetained  = tooMany("the commands, variables and labels of this run's containers are at their limit of %d MiB; "+
		"remove some containers with  docker rm", maxRetained>>20)
)

// statusOf returns the HTTP status for an error.
func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	return http.StatusInternalServerError
}
