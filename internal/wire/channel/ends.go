package channel

import (
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file is about the ways in which a connection ends, other than by an orderly close.

// probeEvery is how often a peer that has stopped sending is asked whether it is still there.
const probeEvery = 2 * time.Second

// sendPatience is how long a slow peer has to take what came before a reset.
const sendPatience = 10 * time.Second

// A socket is a TCP connection of this machine.
type socket interface {
	syscall.Conn
	SetLinger(seconds int) error
	SetKeepAliveConfig(net.KeepAliveConfig) error
}

// carrier returns the socket or the [Stream] below any wrappers that have a method NetConn, as a TLS connection has.
func carrier(c io.Closer) io.Closer {
	for {
		wrapper, ok := c.(interface{ NetConn() net.Conn })
		if !ok || wrapper.NetConn() == nil {
			return c
		}
		c = wrapper.NetConn()
	}
}

// Reset closes a connection so that its peer reads an error, and does not take what it has got for all there is.
// A connection that has no way to say so is only closed.
func Reset(c io.Closer) {
	below := carrier(c)
	switch conn := below.(type) {
	case *Stream:
		conn.reset()
	case socket:
		awaitSent(conn)
		_ = conn.SetLinger(0) // It fails if the connection has ended already.
		below.Close()
	}
	c.Close()
}

// awaitSent gives a slow peer a moment to take what was written, since a reset discards that.
func awaitSent(s socket) {
	hasUnsent := func(fd int) bool {
		unsent, err := unix.IoctlGetInt(fd, unix.TIOCOUTQ)
		return err == nil && unsent > 0 && isConnected(fd)
	}
	for end := time.Now().Add(sendPatience); holds(s, hasUnsent) && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

// holds reports whether a socket is open and passes a test.
func holds(s socket, test func(fd int) bool) (passed bool) {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { passed = test(int(fd)) })
	}
	return passed
}

func isConnected(fd int) bool {
	_, err := unix.Getpeername(fd)
	return err == nil
}

// awaitGone is for a connection whose peer has stopped sending. It returns once the peer no longer listens either,
// or once finished is closed.
//
// TCP does not tell a close from a half-close. But a kernel forgets a closed socket, Linux's after a minute,
// and from then on it answers a keep-alive with a reset.
func awaitGone(c io.Closer, finished <-chan struct{}) {
	switch conn := carrier(c).(type) {
	case *Stream:
		select {
		case <-conn.Done():
		case <-finished:
		}
	case socket:
		// If this fails, the usual keep-alives find the same a little later.
		_ = conn.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: probeEvery, Interval: probeEvery, Count: 60})
		for connected := true; connected; connected = holds(conn, isConnected) {
			select {
			case <-time.After(probeEvery):
			case <-finished:
				return
			}
		}
	default:
		<-finished
	}
}
