package guest

import (
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/handover"
)

// serveDials answers each of the runner's requests for a connection to the loopback with that very socket.
func serveDials(line handover.Line) {
	for {
		m, _, err := line.Receive()
		if err != nil {
			return
		}
		go func() {
			var to channel.Destination
			var socket *net.TCPConn
			if ssh.Unmarshal(m.Destination, &to) == nil {
				if conn, err := dialLoopback(to); err == nil {
					defer conn.Close()
					socket = conn.(*net.TCPConn)
				}
			}
			_ = line.Send(m, socket) // If the runner is gone, this process is about to end.
		}()
	}
}
