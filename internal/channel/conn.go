package channel

import (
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
