package guest

import (
	"net"
	"strconv"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// servePort joins a channel to a server on the sandbox's loopback.
func servePort(next ssh.NewChannel) {
	var to channel.Destination
	var conn net.Conn
	err := ssh.Unmarshal(next.ExtraData(), &to)
	if err == nil {
		conn, err = dialLoopback(to)
	}
	if err != nil {
		_ = next.Reject(ssh.ConnectionFailed, "nothing listens there")
		return
	}
	ch, requests, err := next.Accept()
	if err != nil {
		conn.Close()
		return
	}
	_ = channel.Splice(conn, channel.NewStream(ch, requests))
}

// dialLoopback connects to the address that the runner names, or else to whichever loopback has the port.
func dialLoopback(to channel.Destination) (net.Conn, error) {
	port := strconv.Itoa(int(to.Port))
	if to.Host != "" {
		return net.Dial("tcp", net.JoinHostPort(to.Host, port))
	}
	if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
		return conn, nil
	}
	return net.Dial("tcp", "[::1]:"+port)
}
