package channel

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

// SSH gives each channel a fixed window of 2 MiB, which thousands of stalled
// connections would turn into gigabytes. So a Stream is always read at once, and
// its sender is held back by credit: a small window each, and more from a shared
// pool for those that keep up.
const (
	creditRequest = "credit"
	firstWindow   = 32 << 10
	maxWindow     = 1 << 20
	sharedWindow  = 48 << 20
)

// resetRequest says that the stream's end, which follows, is a failure. It is answered, so that it cannot be overtaken.
const resetRequest = "reset"

type credit struct{ Bytes uint32 }

// sharedInUse is how much of the shared window all streams have together.
var sharedInUse atomic.Int64

// A Stream is one TCP connection of the sandbox, carried by a channel. Its peer may be hostile.
type Stream struct {
	ch   ssh.Channel
	done chan struct{} // It is closed when the peer has closed the stream.
	shut chan struct{} // It is closed when this side has closed the stream.

	mu       sync.Mutex
	changed  sync.Cond
	buffer   bytes.Buffer
	window   int // The peer may have so many bytes unacknowledged.
	read     int // So many bytes have been read since credit was last given.
	credit   int // This side may still send so many bytes.
	ended    bool
	wasReset bool
	closed   bool
	deadline time.Time
	timer    *time.Timer
}

// NewStream takes over a channel.
func NewStream(ch ssh.Channel, requests <-chan *ssh.Request) *Stream {
	s := &Stream{ch: ch, done: make(chan struct{}), shut: make(chan struct{}), window: firstWindow, credit: firstWindow}
	s.changed.L = &s.mu
	go s.receive()
	go func() {
		// No stream has a standard error, and unread it would fill the channel's window.
		if n, _ := ch.Stderr().Read(make([]byte, 1)); n > 0 {
			s.Close()
			_, _ = io.Copy(io.Discard, ch.Stderr())
		}
	}()
	go func() {
		for r := range requests {
			var c credit
			if r.Type == creditRequest && ssh.Unmarshal(r.Payload, &c) == nil {
				s.update(func() { s.credit = min(s.credit+int(c.Bytes), maxWindow) })
			}
			if r.Type == resetRequest {
				s.update(func() { s.wasReset = true })
				_ = r.Reply(true, nil) // If the channel has been closed, no one waits for it.
			}
		}
		s.update(func() { close(s.done) })
	}()
	return s
}

func (s *Stream) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.changed.Broadcast()
}

func (s *Stream) receive() {
	// Each read costs a message, so a stream that fills its buffer gets a larger one.
	chunk := make([]byte, 2<<10)
	for {
		n, err := s.ch.Read(chunk)
		overrun := false
		s.update(func() {
			overrun = !s.closed && s.buffer.Len()+n > s.window
			if !overrun && !s.closed {
				s.buffer.Write(chunk[:n])
			}
			s.ended = err != nil
			if n == len(chunk) && n < s.window/4 {
				chunk = make([]byte, min(4*n, 128<<10))
			}
		})
		if overrun {
			s.Close()
		}
		if err != nil {
			return
		}
	}
}

// Done is closed once the peer has closed the stream, or has confirmed that this side did.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Closed is closed once this side has closed the stream.
func (s *Stream) Closed() <-chan struct{} { return s.shut }

func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	for s.buffer.Len() == 0 {
		var err error
		switch {
		case s.closed:
			err = net.ErrClosed
		case s.ended && s.wasReset:
			err = syscall.ECONNRESET
		case s.ended:
			err = io.EOF
		case !s.deadline.IsZero() && !time.Now().Before(s.deadline):
			err = os.ErrDeadlineExceeded
		}
		if err != nil {
			s.mu.Unlock()
			return 0, err
		}
		s.changed.Wait()
	}
	n, _ := s.buffer.Read(p)
	grant := 0
	s.read += n
	if s.read >= s.window/2 {
		grant = s.read
		s.read = 0
		if more := s.window; s.buffer.Len() == 0 && s.window < maxWindow && sharedInUse.Load()+int64(more) <= sharedWindow {
			sharedInUse.Add(int64(more))
			s.window += more
			grant += more
		}
	}
	s.mu.Unlock()
	if grant > 0 {
		// If the channel has been closed, the next read says so.
		_, _ = s.ch.SendRequest(creditRequest, false, ssh.Marshal(credit{uint32(grant)}))
	}
	return n, nil
}

func (s *Stream) gone() bool {
	select {
	case <-s.done:
		return true
	default:
		return s.closed
	}
}

func (s *Stream) Write(p []byte) (written int, err error) {
	for len(p) > written && err == nil {
		s.mu.Lock()
		for s.credit == 0 && !s.gone() {
			s.changed.Wait()
		}
		n := min(s.credit, len(p)-written)
		s.credit -= n
		gone := s.gone()
		s.mu.Unlock()
		if gone {
			return written, io.ErrClosedPipe
		}
		n, err = s.ch.Write(p[written : written+n])
		written += n
	}
	return written, err
}

// CloseWrite tells the peer that no more will be sent.
func (s *Stream) CloseWrite() error { return s.ch.CloseWrite() }

// Close ends both directions. What was written still arrives.
func (s *Stream) Close() error {
	s.update(func() {
		if !s.closed {
			sharedInUse.Add(-int64(s.window - firstWindow))
			close(s.shut)
		}
		s.closed = true
		s.buffer = bytes.Buffer{}
	})
	_ = s.SetReadDeadline(time.Time{})
	return s.ch.Close()
}

// reset is Close, but after what was written the peer reads an error and not an end.
func (s *Stream) reset() {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = s.ch.SendRequest(resetRequest, true, nil)
	}()
	select {
	case <-answered:
	case <-time.After(linger):
	}
	s.Close()
}

// SetReadDeadline is as in [net.Conn].
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.update(func() {
		if s.timer != nil {
			s.timer.Stop()
		}
		s.deadline = t
		if !t.IsZero() {
			s.timer = time.AfterFunc(time.Until(t), func() { s.update(func() {}) })
		}
	})
	return nil
}

// SetDeadline sets the deadline for reads only.
func (s *Stream) SetDeadline(t time.Time) error { return s.SetReadDeadline(t) }

// SetWriteDeadline does nothing: a write ends when either side closes.
func (*Stream) SetWriteDeadline(time.Time) error { return nil }

// LocalAddr is as in [net.Conn].
func (*Stream) LocalAddr() net.Addr { return conn{}.LocalAddr() }

// RemoteAddr is as in [net.Conn].
func (*Stream) RemoteAddr() net.Addr { return conn{}.RemoteAddr() }
