package channel

import (
	"bufio"
	"errors"
	"io"
	"net"
	"time"
)

// Conn makes a connection of two halves. It has no deadlines: close it instead.
func Conn(r io.ReadCloser, w io.WriteCloser) net.Conn { return conn{r, w} }

type conn struct {
	io.ReadCloser
	io.WriteCloser
}

func (c conn) Close() error                   { return errors.Join(c.WriteCloser.Close(), c.ReadCloser.Close()) }
func (conn) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "channel"} }
func (conn) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "channel"} }
func (conn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (conn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (conn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

// Buffered reads many packets at once. SSH by itself takes two system calls for each.
func Buffered(c net.Conn) net.Conn { return buffered{c, bufio.NewReaderSize(c, 256<<10)} }

type buffered struct {
	net.Conn
	in *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.in.Read(p) }

// AcceptAll passes each connection of a listener to serve, one at a time, until the listener is closed.
func AcceptAll[C net.Conn](accept func() (C, error), serve func(C)) {
	for {
		conn, err := accept()
		switch {
		case err == nil:
			serve(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default: // The process may be out of descriptors for a while.
			time.Sleep(10 * time.Millisecond)
		}
	}
}
