package handover

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func number(c syscall.Conn) (fd int) {
	_ = must(c.SyscallConn()).Control(func(n uintptr) { fd = int(n) })
	return fd
}

func TestOnlyAConnectionOfTheLoopbackIsTaken(t *testing.T) {
	runner, theirs, err := NewPair()
	guest := must(Open(must(unix.Dup(number(must(theirs, err))))))
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	client := must(net.Dial("tcp", listener.Addr().String()))
	accepted := must(listener.AcceptTCP())
	udp := must(net.DialUDP("udp", nil, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9}))
	pipe, written, err := os.Pipe()
	stream := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	message := ssh.Marshal(Message{Kind: "kind", Ticket: 7})
	for name, bad := range map[string]struct {
		data []byte
		fds  []int
	}{
		"a pipe":          {message, []int{number(must(written, err))}},
		"a listener":      {message, []int{number(listener)}},
		"UDP":             {message, []int{number(udp)}},
		"a Unix socket":   {message, stream[:1]},
		"two sockets":     {message, []int{number(accepted), number(written)}},
		"many sockets":    {message, []int{number(accepted), number(written), number(written), number(written)}},
		"garbage":         {[]byte("x"), []int{number(accepted)}},
		"an endless name": {ssh.Marshal(Message{Destination: make([]byte, maxMessage)}), []int{number(accepted)}},
	} {
		_, _, _ = guest.conn.WriteMsgUnix(bad.data, unix.UnixRights(bad.fds...), nil)
		if _, socket, err := runner.Receive(); socket != nil || !errors.Is(err, ErrRefused) {
			t.Errorf("%s: got %v, %v", name, socket, err)
		}
	}
	written.Close()
	must(io.ReadAll(pipe)) // It would wait for a copy that the runner has kept.

	if err := errors.Join(guest.Send(Message{Kind: "kind", Ticket: 7}, accepted), accepted.Close()); err != nil {
		t.Fatal(err)
	}
	m, socket, err := runner.Receive()
	must(io.WriteString(must(socket, err), "hello"))
	socket.Close()
	if got := must(io.ReadAll(client)); string(got) != "hello" || m.Kind != "kind" || m.Ticket != 7 {
		t.Errorf("got %q and %+v", got, m)
	}
}

func TestAnEmptyMessageLeavesNoDescriptor(t *testing.T) {
	runner, theirs, err := NewPair()
	pipe, written, err2 := os.Pipe()
	if err := errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	defer runner.Close()
	defer theirs.Close()
	defer pipe.Close()
	// The library's own calls add a byte to a message that has none.
	rights := unix.UnixRights(number(written))
	header := unix.Msghdr{Control: &rights[0]}
	header.SetControllen(len(rights))
	if _, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(number(theirs)), uintptr(unsafe.Pointer(&header)), 0); errno != 0 {
		t.Fatal(errno)
	}
	written.Close()
	if _, _, err := runner.Receive(); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v", err)
	}
	if _, err := unix.Read(number(pipe), make([]byte, 1)); err != nil {
		t.Errorf("the runner has kept the pipe's other end: %v", err)
	}
}
