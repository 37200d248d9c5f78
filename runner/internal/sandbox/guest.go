package sandbox

import (
	"io"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/channel"
)

// A Guest is the far end of a sandbox's channel. All that comes from it is hostile.
type Guest struct{ conn ssh.Conn }

// Files has the guest carry out an order, and returns the stream that belongs to it.
func (g Guest) Files(order channel.FileOrder) (io.ReadWriteCloser, error) {
	ch, requests, err := g.conn.OpenChannel(channel.FilesChannel, nil)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	return ch, channel.Write(ch, order)
}

// Dial connects to a port of the sandbox's loopback.
func (g Guest) Dial(port uint16) (*channel.Stream, error) {
	ch, requests, err := g.conn.OpenChannel(channel.PortChannel, ssh.Marshal(channel.Destination{Port: uint32(port)}))
	if err != nil {
		return nil, err
	}
	return channel.NewStream(ch, requests), nil
}
