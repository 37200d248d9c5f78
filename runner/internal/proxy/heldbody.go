package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/agentspec/agentspec/compiler/plan"
)

// maxHeldBodies bounds the memory for all the bodies that are judged or hashed before they are sent. Further requests wait for room.
const maxHeldBodies = 128 << 20

// A heldBody is a request's body that is in memory.
type heldBody struct {
	*bytes.Reader
	data []byte
}

func (heldBody) Close() error { return nil }

// holdBody returns a request's whole body, and leaves it to be read again. One that is too large is left to be read too.
func (x *exchange) holdBody(r *http.Request, limit int64) ([]byte, error) {
	if held, again := r.Body.(heldBody); again {
		return held.data, nil
	}
	tooLarge := fmt.Errorf("its body is over %v", plan.Bytes(limit))
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	room := limit
	if r.ContentLength >= 0 {
		room = r.ContentLength
	}
	if err := x.p.bodies.Acquire(r.Context(), room); err != nil {
		return nil, err
	}
	x.held.Add(room)
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(r.Body, room+1)); err != nil {
		panic(http.ErrAbortHandler) // The client has gone, and a part of its request must not be sent.
	}
	if int64(body.Len()) > limit {
		r.Body = io.NopCloser(io.MultiReader(body, r.Body))
		return nil, tooLarge
	}
	r.Body = heldBody{bytes.NewReader(body.Bytes()), body.Bytes()}
	r.ContentLength = int64(body.Len())
	return body.Bytes(), nil
}

func (x *exchange) releaseBody() { x.p.bodies.Release(x.held.Swap(0)) }
