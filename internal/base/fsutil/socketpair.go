package fsutil

import "syscall"

// SocketPair returns two connected Unix sockets of a kind such as SOCK_STREAM, which no program inherits by accident.
// It takes the lock because macOS cannot make them close on exec in one step.
func SocketPair(kind int) ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, kind, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	return fds, err
}
