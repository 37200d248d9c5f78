package channel

import (
	"net"
	"syscall"
	"testing"
)

func TestAFailedAcceptIsNotTheLast(t *testing.T) {
	results := []error{syscall.EMFILE, nil, syscall.ECONNABORTED, nil, net.ErrClosed}
	accepted := 0
	AcceptAll(func() (_ *net.TCPConn, err error) {
		err, results = results[0], results[1:]
		return nil, err
	}, func(*net.TCPConn) { accepted++ })
	if accepted != 2 {
		t.Errorf("accepted %d connections, want 2", accepted)
	}
}
