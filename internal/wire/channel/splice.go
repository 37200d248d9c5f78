package channel

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Copy is io.Copy with a buffer that starts small and grows while the source keeps it full.
// Most connections are idle, and thousands may be open.
func Copy(dst io.Writer, src io.Reader) (int64, error) {
	const smallest, largest = 4 << 10, 64 << 10
	var total int64
	buffer := make([]byte, smallest)
	fullReads := 0
	for {
		n, err := src.Read(buffer)
		if n > 0 {
			n, err := dst.Write(buffer[:n])
			total += int64(n)
			if err != nil {
				return total, err
			}
		}
		if err == io.EOF {
			return total, nil
		}
		if err != nil {
			return total, err
		}
		if n == len(buffer) && n < largest {
			fullReads++
			if fullReads%16 == 0 {
				buffer = make([]byte, 2*n)
			}
		}
	}
}

const linger = 2 * time.Second

// Splice copies both ways until both have ended, passing on a half-close and a reset, and
// then closes both. If either direction fails, it ends the other. It returns the first failure.
func Splice(a, b io.ReadWriteCloser) error {
	s := &splice{a: &end{conn: a}, b: &end{conn: b}, finished: make(chan struct{}), oneEnded: make(chan struct{})}
	s.endOne = sync.OnceFunc(func() { close(s.oneEnded) })
	var both sync.WaitGroup
	both.Go(func() { s.copy(s.a, s.b) })
	s.copy(s.b, s.a)
	both.Wait()
	s.finish(nil)
	return s.failure
}

type splice struct {
	a, b     *end
	oneEnded chan struct{} // It is closed when either direction has ended.
	endOne   func()
	once     sync.Once
	finished chan struct{}
	failure  error
}

// An end is one of a splice's connections.
type end struct {
	conn     io.ReadWriteCloser
	readErr  error
	wasReset atomic.Bool
}

func (e *end) Read(p []byte) (int, error) {
	n, err := e.conn.Read(p)
	if errors.Is(err, io.EOF) && e.wasReset.Load() { // A socket reports a reset only once, and a write has had that report.
		err = syscall.ECONNRESET
	}
	e.readErr = err
	return n, err
}

func (e *end) Write(p []byte) (int, error) {
	n, err := e.conn.Write(p)
	if errors.Is(err, syscall.ECONNRESET) {
		e.wasReset.Store(true)
	}
	return n, err
}

// copy carries one direction to its end.
func (s *splice) copy(dst, src *end) {
	defer s.endOne()
	_, err := Copy(dst, src)
	switch {
	case err == nil:
		s.passHalfClose(dst, src)
	case errors.Is(err, src.readErr):
		s.finish(err, dst)
	case errors.Is(err, io.ErrClosedPipe), errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
		// A side that stopped listening may have said why, as a server does that refuses an upload.
		select {
		case <-s.oneEnded:
			s.finish(err)
		case <-time.After(linger):
			s.finish(err, src)
		}
	default:
		s.finish(err, dst, src)
	}
}

func (s *splice) passHalfClose(dst, src *end) {
	half, ok := dst.conn.(interface{ CloseWrite() error })
	if !ok || half.CloseWrite() != nil {
		s.finish(nil)
		return
	}
	// The other direction may now wait for ever, on behalf of a peer that is in fact gone.
	go func() {
		awaitGone(src.conn, s.finished)
		s.finish(nil)
	}()
}

// finish closes both connections, with a reset for those that have been given only a part of what was meant for them.
func (s *splice) finish(failure error, cutShort ...*end) {
	s.once.Do(func() {
		s.failure = failure
		close(s.finished)
		for _, e := range cutShort {
			Reset(e.conn)
		}
		s.a.conn.Close()
		s.b.conn.Close()
	})
}
