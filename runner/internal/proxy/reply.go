package proxy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync/atomic"

	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/audit"
)

// errCut says that only a part of a reply has been passed on.
var errCut = errors.New("the reply was cut short")

// relay passes a reply on as the server sent it, but for the host's secrets in it.
// asked is the range that the client wants, if the server was asked for a wider one.
func (x *exchange) relay(w http.ResponseWriter, request *http.Request, reply *http.Response, asked *byteRange) error {
	needles := x.p.Vault.NeedlesOf(x.host)
	if x.signing != nil && x.signing.repeatsKeys(reply.StatusCode) {
		needles = append(needles, x.signing.signer.Needles()...)
	}
	x.note(func(e *audit.Entry) { e.Status = reply.StatusCode })
	x.received.Add(headerSize(reply.Header))
	var body io.Writer = flushing{w}
	if len(needles) > 0 {
		var err error
		body, err = narrowReply(reply, asked, body)
		if err != nil {
			return err
		}
	}
	needles.MaskHeader(reply.Header)
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return x.relayWebSocket(w, request, reply, needles)
	}
	writeHeader(w, reply, needles)

	source := io.TeeReader(reply.Body, tally{&x.received})
	if reply.ContentLength > 0 {
		// The client is done once it has the last byte, and its next request must not be logged before this one.
		source = atEnd{source, func() { x.log(false) }}
	}
	var err error
	if len(needles) > 0 {
		err = maskBody(body, source, reply, needles)
	} else {
		_, err = channel.Copy(body, source)
	}
	if err != nil {
		if r, ok := errors.AsType[*refusal](err); ok {
			x.refuse(r)
		}
		return errCut
	}
	needles.MaskHeader(reply.Trailer)
	for name, values := range reply.Trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
	return nil
}

func writeHeader(w http.ResponseWriter, reply *http.Response, needles secret.Needles) {
	removeHopByHop(reply.Header)
	header := w.Header()
	// Without these entries, net/http would add its own.
	header["Date"] = nil
	header["Content-Type"] = nil
	maps.Copy(header, reply.Header)
	announced := reply.Trailer.Clone()
	needles.MaskHeader(announced)
	for name := range announced {
		header.Add("Trailer", name)
	}
	w.WriteHeader(reply.StatusCode)
	if reply.ContentLength != 0 {
		_ = http.NewResponseController(w).Flush() // a dead connection shows in what follows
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
	if len(needles) > 0 {
		server = newMaskedSocket(server, needles)
	}
	err = channel.Splice(c, counted{x.countSocket(request, server), x})
	if r, ok := errors.AsType[*refusal](err); ok {
		x.refuse(r)
	}
	return nil
}

// flushing sends each write at once.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

// atEnd calls a function when its reader ends. A body of known length ends together with its last bytes.
type atEnd struct {
	io.Reader
	call func()
}

func (a atEnd) Read(p []byte) (int, error) {
	n, err := a.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		a.call()
	}
	return n, err
}

// tally counts what is written to it.
type tally struct{ total *atomic.Int64 }

func (t tally) Write(p []byte) (int, error) {
	t.total.Add(int64(len(p)))
	return len(p), nil
}
