package addresses

import (
	"encoding/binary"
	"net"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Add gives the loopback a second address of each family, unless there is another interface.
// That takes CAP_NET_ADMIN. Without it, nothing changes.
func Add() {
	interfaces, err := net.Interfaces()
	if err != nil {
		return
	}
	index := 0
	for _, i := range interfaces {
		if i.Flags&net.FlagLoopback != 0 {
			index = i.Index
		} else if i.Flags&net.FlagUp != 0 {
			return
		}
	}
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	for _, prefix := range []string{"127.0.0.2/8", "fe80::1/128"} {
		_ = unix.Sendto(socket, newAddress(index, netip.MustParsePrefix(prefix)), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	}
}

// newAddress returns the message that adds an address to an interface. See rtnetlink(7).
func newAddress(index int, prefix netip.Prefix) []byte {
	address := prefix.Addr().AsSlice()
	body := unix.IfAddrmsg{Family: unix.AF_INET6, Prefixlen: uint8(prefix.Bits()), Scope: unix.RT_SCOPE_HOST, Index: uint32(index)}
	if prefix.Addr().Is4() {
		body.Family = unix.AF_INET
	}
	attribute := unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(address)), Type: unix.IFA_LOCAL}
	header := unix.NlMsghdr{
		Len:  unix.SizeofNlMsghdr + unix.SizeofIfAddrmsg + uint32(attribute.Len),
		Type: unix.RTM_NEWADDR, Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE,
	}
	var message []byte
	for _, part := range []any{header, body, attribute, address} {
		message, _ = binary.Append(message, binary.NativeEndian, part) // Each has a fixed size.
	}
	return message
}

// Configure calls [Add] if this process has CAP_NET_ADMIN, and then takes that from all its threads.
func Configure() error {
	const netAdmin = 1 << unix.CAP_NET_ADMIN
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	if sets[0].Permitted&netAdmin == 0 {
		return nil
	}
	Add()
	sets[0].Effective &^= netAdmin
	sets[0].Permitted &^= netAdmin
	sets[0].Inheritable &^= netAdmin
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
