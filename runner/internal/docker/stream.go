package docker

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/moby/moby/api/types"

	"github.com/agentspec/agentspec/runner/internal/docker/logs"
)

const (
	// systemError is the stream of a frame that the client takes as the server's error.
	systemError logs.Stream = 3
	// linger is how long a client gets to close its side of a connection that was taken over.
	linger = 2 * time.Second
)

// A framer writes output as Docker does: raw for a terminal, and otherwise in frames that name their stream.
type framer struct {
	raw bool
	mu  sync.Mutex
	w   io.Writer
}

func (f *framer) write(stream logs.Stream, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if !f.raw {
		frame := append(make([]byte, 0, 8+len(data)), byte(stream), 0, 0, 0)
		frame = binary.BigEndian.AppendUint32(frame, uint32(len(data)))
		data = append(frame, data...)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.w.Write(data)
	return err
}

func (f *framer) record(record logs.Record) error { return f.write(record.Stream, record.Data) }

// A writerFunc is a writer that takes all of its data or fails.
type writerFunc func(data []byte) error

func (w writerFunc) Write(data []byte) (int, error) {
	if err := w(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// streamType returns the media type of output. Before version 1.42, frames had none of their own.
func (x *exchange) streamType(raw bool) types.MediaType {
	if raw || !x.since(42) {
		return types.MediaTypeRawStream
	}
	return types.MediaTypeMultiplexedStream
}

// A hijacked connection carries a process's streams in place of HTTP. Close it.
type hijacked struct {
	framer
	conn  net.Conn
	input *bufio.Reader
}

// hijack takes over the connection. The route must have read the request's body, and can return no error afterwards.
func (x *exchange) hijack(raw bool) (*hijacked, error) {
	conn, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return nil, err
	}
	x.begun = true
	// If this write fails, so does the next.
	if x.Header.Get("Upgrade") == "" {
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: %s\r\n\r\n", types.MediaTypeRawStream)
	} else {
		fmt.Fprintf(conn, "HTTP/1.1 101 UPGRADED\r\nContent-Type: %s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n", x.streamType(raw))
	}
	return &hijacked{framer: framer{raw: raw, w: conn}, conn: conn, input: buffered.Reader}, nil
}

// stream returns a writer that closes the connection once the client is gone, since the process may go on for long.
func (h *hijacked) stream(stream logs.Stream) io.Writer {
	return writerFunc(func(data []byte) error {
		if h.write(stream, data) != nil {
			h.conn.Close()
		}
		return nil
	})
}

// close ends the output, and reads what input is left. To close with input unread would reset the connection,
// and the client would lose the end of the output.
func (h *hijacked) close() {
	defer h.conn.Close()
	if half, ok := h.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		timer := time.AfterFunc(linger, func() { h.conn.Close() })
		defer timer.Stop()
		_, _ = io.Copy(io.Discard, h.conn)
	}
}
