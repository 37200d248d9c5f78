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
	if port := strconv.Itoa(int(to.Port)); err == nil {
		if conn, err = net.Dial("tcp", "127.0.0.1:"+port); err != nil {
			conn, err = net.Dial("tcp", "[::1]:"+port)
		}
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
