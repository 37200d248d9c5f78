package proxy

import (
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/agentspec/agentspec/compiler/egress"
)

type clientKey struct{}

// A client is one connection from the sandbox.
type client struct {
	net.Conn
	unread []byte // was taken from Conn to be looked at

	// Where an opened connection leads. On the proxy's port, each request says.
	host egress.Host
	port uint16

	mu         sync.Mutex
	transports map[destination]*http.Transport
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// peek returns the first bytes, once there are any, and leaves them to be read.
func (c *client) peek() ([]byte, error) {
	if len(c.unread) > 0 {
		return c.unread, nil
	}
	first := make([]byte, 512)
	n, err := io.ReadAtLeast(c.Conn, first, 1)
	c.unread = first[:n]
	return c.unread, err
}

func (c *client) CloseWrite() error { return closeWrite(c.Conn) }

// NetConn is for [channel.Splice], which must reach the connection itself to reset it.
func (c *client) NetConn() net.Conn { return c.Conn }

func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// Close also ends the connections that were made for this client. None is shared with another.
func (c *client) Close() error {
	c.mu.Lock()
	c.dropTransports()
	c.mu.Unlock()
	return c.Conn.Close()
}

func (c *client) dropTransports() {
	for _, t := range c.transports {
		t.CloseIdleConnections()
	}
	c.transports = nil
}
