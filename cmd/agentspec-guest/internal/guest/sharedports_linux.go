package guest

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The guest listens on a name's ports at that name's address, and a server of the sandbox's own may want the
// same port on every address. Linux allows both only if both sockets have SO_REUSEPORT, and then gives each
// connection to the closer match. So the guest sets that option on the server's socket too, whichever comes
// first. It touches no other socket. gVisor asks only for SO_REUSEADDR, which servers set by themselves.

// sharePort is the control function of a name's listener.
func sharePort(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
}

// shareWithServers lets the guest listen on a port that a server already has on every address.
func shareWithServers(port uint16) {
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, path := range descriptors {
		var pid, fd int
		if target, _ := os.Readlink(path); !strings.HasPrefix(target, "socket:") {
			continue
		}
		if _, err := fmt.Sscanf(path, "/proc/%d/fd/%d", &pid, &fd); err != nil || pid == os.Getpid() {
			continue
		}
		shareSocket(pid, fd, func(socket int) bool { return isWildcard(boundTo(socket), port) })
	}
}

// shareWithBind prepares a socket that a thread is about to bind, if only the guest is in its way.
// A second server on the same port is left as it is, and so fails as it would anywhere.
func (n *network) shareWithBind(thread, fd int, address []byte) {
	to := decodeAddress(address)
	if _, held := n.ports.Load(to.Port()); !held || !isWildcard(to, to.Port()) {
		return
	}
	shareSocket(processOf(thread), fd, func(int) bool { return isFreeOnLoopback(to.Port()) })
}

// shareSocket sets SO_REUSEPORT on a socket of another process, if that takes TCP over IPv4 and is wanted.
// If this fails, the port stays with whoever had it first.
func shareSocket(pid, fd int, wanted func(socket int) bool) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer unix.Close(process)
	socket, err := unix.PidfdGetfd(process, fd, 0)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	onlyIPv6, err := unix.GetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	if kind == unix.SOCK_STREAM && (err != nil || onlyIPv6 == 0) && wanted(socket) {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	}
}

func isWildcard(at netip.AddrPort, port uint16) bool {
	return at.Port() == port && at.Addr().Unmap().IsUnspecified()
}

func boundTo(socket int) netip.AddrPort {
	switch at, _ := unix.Getsockname(socket); at := at.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(at.Addr), uint16(at.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(at.Addr), uint16(at.Port))
	}
	return netip.AddrPort{}
}

// decodeAddress reads a sockaddr_in or a sockaddr_in6. For anything else it returns the zero value.
func decodeAddress(raw []byte) netip.AddrPort {
	if len(raw) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}
	}
	family := binary.NativeEndian.Uint16(raw)
	port := binary.BigEndian.Uint16(raw[2:])
	switch {
	case family == unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([net.IPv4len]byte(raw[4:])), port)
	case family == unix.AF_INET6 && len(raw) >= unix.SizeofSockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16([net.IPv6len]byte(raw[8:])), port)
	}
	return netip.AddrPort{}
}

// isFreeOnLoopback reports whether a server could have a port on 127.0.0.1, which no name's listener stands in the way of.
func isFreeOnLoopback(port uint16) bool {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) // A server that has ended does not count.
	return unix.Bind(socket, &unix.SockaddrInet4{Addr: loopback.As4(), Port: int(port)}) == nil
}

// processOf returns the id of a thread's process, or 0 if it is gone.
func processOf(thread int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	_, field, _ := strings.Cut(string(status), "\nTgid:")
	var process int
	_, _ = fmt.Sscan(field, &process)
	return process
}
