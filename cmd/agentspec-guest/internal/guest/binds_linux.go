package guest

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The guest hears of each bind before it happens, for the sake of [network.shareWithBind]. It refuses none,
// so this guards nothing. See seccomp_unotify(2).

// A notification is the kernel's struct seccomp_notif.
type notification struct {
	id        uint64
	thread    uint32
	_         [5]uint32 // These are the flags, the call's number, its architecture and its place in the program.
	arguments [6]uint64
}

// A response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     [3]uint32 // These are the result and the error of a call that does not go on.
	flags uint32
}

// reportBinds has the calling thread's binds wait for the guest, to which it sends the filter's descriptor.
// Where the kernel cannot, as gVisor cannot, it does nothing.
func reportBinds(guest int) error {
	const sizeofSockaddrStorage = 128
	var rules []rule
	for _, size := range []uint32{unix.SizeofSockaddrInet4, unix.SizeofSockaddrInet6, sizeofSockaddrStorage} {
		rules = append(rules, rule{unix.SYS_BIND, equals(2, size), unix.SECCOMP_RET_USER_NOTIF})
	}
	filter := compileFilter(rules)
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(filter)))
	if errno != 0 {
		return nil
	}
	return unix.Sendmsg(guest, []byte{0}, unix.UnixRights(int(listener)), nil, 0)
}

// watchBinds returns the socket for a new command's [reportBinds]. The caller closes it.
func (n *network) watchBinds() (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	go func() {
		if listener, ok := receiveDescriptor(pair[0]); ok {
			whenReadable(listener, n.answerBinds)
		}
	}()
	return os.NewFile(uintptr(pair[1]), "binds"), nil
}

// whenReadable calls done each time that fd can be read, until it returns true, and then closes fd.
// It holds no thread meanwhile, since the command may have used up the limit on those.
func whenReadable(fd int, done func(fd int) bool) {
	_ = syscall.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool { return done(int(fd)) })
	}
}

// receiveDescriptor waits for one descriptor on a socket, and closes the socket.
func receiveDescriptor(socket int) (fd int, ok bool) {
	control := make([]byte, unix.CmsgSpace(4))
	size := 0
	whenReadable(socket, func(socket int) bool {
		_, received, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		size = received
		return !errors.Is(err, unix.EAGAIN)
	})
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return 0, false
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 1 {
		return 0, false
	}
	return fds[0], true
}

// answerBinds lets each waiting bind go on. It reports whether the filter's last process has ended.
func (n *network) answerBinds(listener int) bool {
	for {
		state := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(state, 0); err != nil {
			continue // A signal has interrupted it.
		}
		if state[0].Revents&unix.POLLIN == 0 {
			return state[0].Revents&unix.POLLHUP != 0
		}
		var call notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call)))
		if errno != 0 {
			continue // The caller has been interrupted.
		}
		n.shareWithBind(int(call.thread), int(int32(call.arguments[0])), call.address())
		goOn := response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		for errno = unix.EINTR; errno == unix.EINTR; {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&goOn)))
		}
	}
}

// address returns the start of the address that a bind names, or nil if that cannot be read.
func (call notification) address() []byte {
	address := make([]byte, max(unix.SizeofSockaddrInet4, min(uint32(call.arguments[2]), unix.SizeofSockaddrInet6)))
	local := []unix.Iovec{{Base: &address[0], Len: uint64(len(address))}}
	remote := []unix.RemoteIovec{{Base: uintptr(call.arguments[1]), Len: len(address)}}
	if _, err := unix.ProcessVMReadv(int(call.thread), local, remote, 0); err != nil {
		return nil
	}
	return address
}
