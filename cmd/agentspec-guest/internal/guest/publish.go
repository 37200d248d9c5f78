package guest

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// servePublished leads a port of the loopback to the runner, until the runner takes it back.
func servePublished(runner ssh.Conn, next ssh.NewChannel) {
	var asked channel.Destination
	if err := ssh.Unmarshal(next.ExtraData(), &asked); err != nil {
		_ = next.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	listeners, err := listenOnLoopbacks(uint16(asked.Port))
	if err != nil {
		_ = next.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	ch, requests, err := next.Accept()
	if err == nil {
		defer ch.Close()
		go ssh.DiscardRequests(requests)
		port := portOf(listeners[0])
		destination := ssh.Marshal(channel.Destination{Host: channel.PublishedHost, Port: uint32(port)})
		for _, listener := range listeners {
			(&network{runner: runner}).accept(listener, channel.DirectChannel, destination)
		}
		_ = binary.Write(ch, binary.BigEndian, port) // If the runner is gone, the input ends too.
		_, _ = io.Copy(io.Discard, ch)
	}
	for _, listener := range listeners {
		listener.Close()
	}
}

// listenOnLoopbacks takes a port of 127.0.0.1, or any for 0, and the same of ::1 if it can.
func listenOnLoopbacks(port uint16) ([]*net.TCPListener, error) {
	first, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, port)))
	if err != nil {
		return nil, err
	}
	listeners := []*net.TCPListener{first}
	second, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.IPv6Loopback(), portOf(first))))
	if err == nil {
		listeners = append(listeners, second)
	}
	return listeners, nil
}

func portOf(l *net.TCPListener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }
