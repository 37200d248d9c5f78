// Package handover passes a sandbox's TCP sockets from the guest to the runner, where both are on one kernel.
// The runner then reads and writes the socket itself, so nothing is copied or encrypted on the way.
package handover

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Descriptor is the number at which the guest finds its end of the line.
const Descriptor = 3

// A Message goes with a socket, or asks for one.
type Message struct {
	Kind        string // the kind of channel that would otherwise carry the connection
	Destination []byte // as for that channel
	Ticket      uint64 // ties the answer to the runner's request; an answer without a socket is a refusal
}

const maxMessage = 1024

// A Line is one end of a pair of Unix sockets. Any number can send on it at once.
type Line struct{ conn *net.UnixConn }

// NewPair returns the runner's end of a line, and the guest's.
func NewPair() (Line, *os.File, error) {
	fds, err := fsutil.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return Line{}, nil, err
	}
	theirs := os.NewFile(uintptr(fds[1]), "handover")
	ours, err := Open(fds[0])
	if err != nil {
		return Line{}, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// Open takes over a descriptor, and so keeps it from any program that is started later.
func Open(fd int) (Line, error) {
	conn, err := adopt(fd)
	if err != nil {
		return Line{}, err
	}
	line, ok := conn.(*net.UnixConn)
	if !ok {
		return Line{}, errors.Join(errors.New("the line for sockets is no Unix socket"), conn.Close())
	}
	return Line{line}, nil
}

func adopt(fd int) (net.Conn, error) {
	f := os.NewFile(uintptr(fd), "socket")
	defer f.Close()
	return net.FileConn(f)
}

// Close ends the line. The sockets that it has passed stay open.
func (l Line) Close() error { return l.conn.Close() }

// Send sends a message, with a copy of socket unless that is nil.
func (l Line) Send(m Message, socket *net.TCPConn) error {
	if socket == nil {
		_, err := l.conn.Write(ssh.Marshal(m))
		return err
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sent error
	err = raw.Control(func(fd uintptr) { _, _, sent = l.conn.WriteMsgUnix(ssh.Marshal(m), unix.UnixRights(int(fd)), nil) })
	return errors.Join(err, sent)
}

// ErrRefused is for one message that is not as it should be. The line can go on.
var ErrRefused = errors.New("a message or its socket is refused")

// Receive returns the next message, and its socket if it has one. That is certain to be a TCP connection within a loopback.
func (l Line) Receive() (m Message, _ *net.TCPConn, _ error) {
	data := make([]byte, maxMessage)
	rights := make([]byte, unix.CmsgSpace(4)) // The kernel closes any that do not fit.
	size, rightsSize, flags, _, err := l.conn.ReadMsgUnix(data, rights)
	if errors.Is(err, io.EOF) { // An empty message reads as the line's end, and can still bring descriptors.
		closeAll(descriptors(rights[:rightsSize]))
	}
	if err != nil {
		return m, nil, err
	}
	fds := descriptors(rights[:rightsSize])
	err = ssh.Unmarshal(data[:size], &m)
	if err != nil || flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) != 0 || len(fds) > 1 || len(fds) == 1 && !isLoopbackTCP(fds[0]) {
		closeAll(fds)
		return m, nil, ErrRefused
	}
	if len(fds) == 0 {
		return m, nil, nil
	}
	conn, err := adopt(fds[0])
	if err != nil {
		return m, nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	socket := conn.(*net.TCPConn)
	_ = socket.SetLinger(-1) // Or closing it could wait for as long as the guest likes.
	return m, socket, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

func descriptors(rights []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(rights) // The kernel wrote them.
	for _, m := range messages {
		some, _ := unix.ParseUnixRights(&m)
		fds = append(fds, some...)
	}
	return fds
}

// isLoopbackTCP reports whether a descriptor is a connected TCP socket whose peer is on the loopback of its own network.
func isLoopbackTCP(fd int) bool {
	if kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE); err != nil || kind != unix.SOCK_STREAM {
		return false
	}
	if _, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY); err != nil {
		return false
	}
	switch peer, _ := unix.Getpeername(fd); peer := peer.(type) {
	case *unix.SockaddrInet4:
		return net.IP(peer.Addr[:]).IsLoopback()
	case *unix.SockaddrInet6:
		return net.IP(peer.Addr[:]).IsLoopback()
	}
	return false
}
