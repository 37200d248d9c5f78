package channel

import (
	"errors"
	"io"
	"net"
	"sync"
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

// wasReset reports whether err comes from reading a connection that was reset.
func wasReset(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "read" && errors.Is(err, syscall.ECONNRESET)
}

// Reset ends a connection so that its peer does not take that for an orderly end. It reports whether conn is of a kind that can.
func Reset(conn io.Closer) bool {
	switch conn := conn.(type) {
	case interface{ Reset() }:
		conn.Reset()
	case *net.TCPConn:
		_ = conn.SetLinger(0) // It fails only if the connection is gone.
		conn.Close()
	default:
		return false
	}
	return true
}

// Splice copies both ways until both have ended, passing on a half-close or a reset, and
// then closes both. If either direction fails, it ends the other. It returns the first failure.
func Splice(a, b io.ReadWriteCloser) error {
	var first error
	var once sync.Once
	finished := make(chan struct{})
	oneEnded := make(chan struct{})
	endOne := sync.OnceFunc(func() { close(oneEnded) })
	finish := func(err error) {
		once.Do(func() {
			first = err
			close(finished)
			a.Close()
			b.Close()
		})
	}
	copyOneWay := func(dst, src io.ReadWriteCloser) {
		_, err := Copy(dst, src)
		if wasReset(err) && Reset(dst) {
			endOne()
			finish(err)
			return
		}
		half, ok := dst.(interface{ CloseWrite() error })
		if errors.Is(err, io.ErrClosedPipe) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
			// A side that stopped listening may have said why, as a server does that refuses an upload.
			select {
			case <-oneEnded:
			case <-time.After(linger):
			}
		}
		endOne()
		if err != nil || !ok {
			finish(err)
		} else if closeErr := half.CloseWrite(); closeErr != nil {
			finish(nil)
		}
		// After a half-close the other direction may wait for ever on a peer that is in fact gone.
		if s, ok := src.(interface{ Done() <-chan struct{} }); ok && err == nil {
			go func() {
				select {
				case <-s.Done():
					finish(nil)
				case <-finished:
				}
			}()
		}
	}
	var both sync.WaitGroup
	both.Go(func() { copyOneWay(a, b) })
	copyOneWay(b, a)
	both.Wait()
	finish(nil)
	return first
}
