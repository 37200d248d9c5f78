package docker

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types"
	"github.com/moby/moby/api/types/common"
)

// A route answers a request, or returns the error to answer it with.
type route func(x *exchange) error

// An exchange is one request and its reply.
type exchange struct {
	*http.Request
	w     http.ResponseWriter
	begun bool // The status has been sent.
}

func (e *engine) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, answer := range e.routes() {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			x := &exchange{Request: r, w: w}
			if !e.admit() {
				x.fail(errClosed)
				return
			}
			defer e.work.Done()
			if err := answer(x); err != nil {
				x.fail(err)
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", apiVersion)
		w.Header().Set("Ostype", "linux")
		w.Header().Set("Docker-Experimental", "false")
		r = r.Clone(r.Context())
		_, r.URL.Path = splitVersion(r.URL.Path)
		r.URL.RawPath = ""
		mux.ServeHTTP(w, r)
	})
}

// splitVersion returns the NN of a path that starts with /v1.NN, and the rest. A path without that asks for the latest.
func splitVersion(target string) (minor int, rest string) {
	target = path.Join("/", target)
	first, after, _ := strings.Cut(target[1:], "/")
	digits, versioned := strings.CutPrefix(first, "v1.")
	minor, err := strconv.Atoi(digits)
	if !versioned || err != nil {
		return apiMinor, target
	}
	return minor, "/" + after
}

// since reports whether the client speaks version 1.minor of the API or a later one.
func (x *exchange) since(minor int) bool {
	spoken, _ := splitVersion(x.RequestURI)
	return spoken >= minor
}

// fail answers with an error in Docker's form.
func (x *exchange) fail(err error) {
	if x.begun {
		panic(http.ErrAbortHandler) // Only a broken connection tells the client that the reply is incomplete.
	}
	if errors.Is(err, errUnchanged) {
		x.begin(http.StatusNotModified, "")
		return
	}
	_, _ = io.CopyN(io.Discard, x.Body, maxDrain)
	_ = x.reply(statusOf(err), common.ErrorResponse{Message: err.Error()})
}

// begin sets the reply's status and type.
func (x *exchange) begin(status int, mediaType types.MediaType) {
	if mediaType != "" {
		x.w.Header().Set("Content-Type", mediaType)
	}
	x.w.WriteHeader(status)
	x.begun = true
}

func (x *exchange) flush() error { return http.NewResponseController(x.w).Flush() }

// send adds a line of JSON to the reply.
func (x *exchange) send(value any) error {
	encoder := json.NewEncoder(x.w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (x *exchange) reply(status int, value any) error {
	x.begin(status, types.MediaTypeJSON)
	return x.send(value)
}

// done answers with no content, unless there is an error.
func (x *exchange) done(err error) error {
	if err == nil {
		x.begin(http.StatusNoContent, "")
	}
	return err
}

// replyList encodes one item at a time, so that a client that does not read holds little memory.
func replyList[T any](x *exchange, items []T) error {
	x.begin(http.StatusOK, types.MediaTypeJSON)
	return sendList(x, "[", items, "]\n")
}

func sendList[T any](x *exchange, opening string, items []T, closing string) error {
	_, _ = io.WriteString(x.w, opening) // A later write fails too.
	for i, item := range items {
		if i > 0 {
			_, _ = io.WriteString(x.w, ",")
		}
		if err := x.send(item); err != nil {
			return err
		}
	}
	_, err := io.WriteString(x.w, closing)
	return err
}
