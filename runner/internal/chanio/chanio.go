// Package chanio gives a Go channel the form of a listener or of a reader.
package chanio

import (
	"io"
	"net"
)

// A Listener accepts connections that were accepted elsewhere, until Closed is.
type Listener struct {
	Conns  <-chan net.Conn
	Closed <-chan struct{}
}

// Accept returns the next connection.
func (l Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.Conns:
		return conn, nil
	case <-l.Closed:
		return nil, net.ErrClosed
	}
}

// Close does nothing. Whoever made the listener closes Closed.
func (Listener) Close() error { return nil }

// Addr stands for the sandbox's channel, which has no address.
func (Listener) Addr() net.Addr { return &net.UnixAddr{Net: "channel"} }

// A Reader reads the chunks that any number of writers send, until Ended is closed.
type Reader struct {
	Chunks <-chan []byte
	Ended  <-chan struct{}

	unread []byte
}

func (r *Reader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		select {
		case r.unread = <-r.Chunks:
		case <-r.Ended:
			return 0, io.EOF
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
