package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	vsockRetry = 10 * time.Millisecond
	// A request that comes while the guest's driver loads may be lost, and Firecracker would not say so for long.
	vsockPatience = 3 * time.Second
)

var vsockAccepted = regexp.MustCompile(`^OK \d+\n$`)

// dialVsock reaches a port of the guest by way of Firecracker's socket. Until
// the machine is up there is no socket, and until the guest listens it hangs up.
func dialVsock(ctx context.Context, socket string, port uint32, ended <-chan struct{}) (net.Conn, error) {
	for {
		var conn net.Conn
		if fsutil.WithShortPath(filepath.Dir(socket), func(dir string) (err error) {
			conn, err = net.Dial("unix", filepath.Join(dir, filepath.Base(socket)))
			return err
		}) == nil {
			stop := context.AfterFunc(ctx, func() { conn.Close() })
			fmt.Fprintf(conn, "CONNECT %d\n", port)
			_ = conn.SetReadDeadline(time.Now().Add(vsockPatience))
			line := readLine(conn)
			_ = conn.SetReadDeadline(time.Time{})
			if stop() && vsockAccepted.Match(line) {
				return conn, nil
			}
			if conn.Close(); len(line) > 0 {
				return nil, fmt.Errorf("the vsock handshake was answered with %q", line)
			}
		}
		select {
		case <-ctx.Done():
			return nil, errors.New("the guest did not answer on vsock")
		case <-ended:
			return nil, errors.New("the machine ended before its guest answered")
		case <-time.After(vsockRetry):
		}
	}
}

// readLine reads no byte past the line, since the guest's own follow at once.
func readLine(conn net.Conn) (line []byte) {
	for b := make([]byte, 1); len(line) < 32 && b[0] != '\n'; line = append(line, b[0]) {
		if _, err := conn.Read(b); err != nil {
			break
		}
	}
	return line
}
