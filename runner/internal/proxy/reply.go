package proxy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync/atomic"

	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/audit"
)

// relay passes a reply on as the server sent it, but for the secrets in it.
func (x *exchange) relay(w http.ResponseWriter, request *http.Request, reply *http.Response) error {
	var needles secret.Needles
	if x.p.Vault.Brokers(x.host) {
		needles = x.p.Vault.Needles()
	}
	x.note(func(e *audit.Entry) { e.Status = reply.StatusCode })
	x.received.Add(headerSize(reply.Header))
	maskHeader(reply.Header, needles)
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return x.relayWebSocket(w, request, reply, needles)
	}
	removeHopByHop(reply.Header)
	header := w.Header()
	header["Date"], header["Content-Type"] = nil, nil // or net/http adds its own
	maps.Copy(header, reply.Header)
	for name := range reply.Trailer {
		header.Add("Trailer", name)
	}
	w.WriteHeader(reply.StatusCode)

	var body io.Writer = flushing{w}
	if reply.ContentLength != 0 {
		_, _ = body.Write(nil)
	}
	masker := needles.NewMasker(body)
	if needles != nil {
		body = masker
	}
	_, err := channel.Copy(body, io.TeeReader(reply.Body, tally{&x.received}))
	if err := errors.Join(err, masker.Close()); err != nil {
		if r, ok := errors.AsType[*refusal](err); ok {
			x.refuse(r)
		}
		panic(http.ErrAbortHandler) // so that the client does not take a cut reply for a whole one
	}
	maskHeader(reply.Trailer, needles)
	for name, values := range reply.Trailer {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

func maskHeader(h http.Header, needles secret.Needles) {
	if needles == nil {
		return
	}
	for _, values := range h {
		for i, v := range values {
			values[i] = needles.MaskString(v)
		}
	}
}

func (x *exchange) relayWebSocket(w http.ResponseWriter, request *http.Request, reply *http.Response, needles secret.Needles) error {
	server, ok := reply.Body.(io.ReadWriteCloser)
	if !ok || !isWebSocket(request.Header) || !isWebSocket(reply.Header) {
		return errors.New("the server switched to a protocol other than WebSocket")
	}
	c, err := hijack(w)
	if err != nil {
		return err
	}
	fmt.Fprint(c, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = reply.Header.Write(c) // a dead connection shows in what follows
	fmt.Fprint(c, "\r\n")
	if r, ok := errors.AsType[*refusal](channel.Splice(c, counted{maskedFrames{server, needles}, x})); ok {
		x.refuse(r)
	}
	return nil
}

// maskedFrames masks each read by itself: to hold bytes back could stall a frame.
type maskedFrames struct {
	io.ReadWriteCloser
	needles secret.Needles
}

func (m maskedFrames) Read(p []byte) (int, error) {
	n, err := m.ReadWriteCloser.Read(p)
	m.needles.Mask(p[:n])
	return n, err
}

// flushing sends each write at once.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (n int, err error) {
	if len(p) > 0 {
		n, err = f.w.Write(p)
	}
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}

// tally counts what is written to it.
type tally struct{ total *atomic.Int64 }

func (t tally) Write(p []byte) (int, error) {
	t.total.Add(int64(len(p)))
	return len(p), nil
}
