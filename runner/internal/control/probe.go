package control

import (
	"errors"
	"os"
	"time"
)

// Stuck reports whether a server listens in dir and yet does not greet within patience, as when its process is suspended.
// The process id is the kernel's word, so it cannot be stale. It is zero if that process cannot be named from here.
func Stuck(dir string, patience time.Duration) (pid int, stuck bool) {
	conn, err := Dial(dir)
	if err != nil {
		return 0, false
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, false
	}
	// It may be this process that was suspended, while the greeting came.
	_ = conn.SetReadDeadline(time.Now().Add(patience / 10))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, false
	}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { pid = peerProcess(int(fd)) })
	}
	return pid, true
}
