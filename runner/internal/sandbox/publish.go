package sandbox

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

// unpublishPatience is how long a guest has to confirm that a port is free again.
const unpublishPatience = 3 * time.Second

// Published are the ports of a sandbox's loopback that lead to the runner. The zero value has none.
type Published struct {
	ports sync.Map // It holds a *func(net.Conn) for each port, as a uint16.
}

// Serve takes over a connection that the guest says came to a published port.
func (p *Published) Serve(conn net.Conn, port uint16) {
	serve, ok := p.ports.Load(port)
	if !ok {
		channel.Reset(conn)
		return
	}
	(*serve.(*func(net.Conn)))(conn)
}

// Add has a guest listen on a port, or on any for 0, until stop is called. serve takes over each connection.
func (p *Published) Add(g Guest, port uint16, serve func(net.Conn)) (got uint16, stop func(), err error) {
	ch, requests, err := g.conn.OpenChannel(channel.PublishChannel, ssh.Marshal(channel.Destination{Port: uint32(port)}))
	if refused, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return 0, nil, errors.New(text.Clip(refused.Message, 200))
	}
	if err != nil {
		return 0, nil, errUnanswered
	}
	go ssh.DiscardRequests(requests)
	if err := binary.Read(ch, binary.BigEndian, &got); err != nil {
		ch.Close()
		return 0, nil, errUnanswered
	}
	p.ports.Store(got, &serve)
	return got, sync.OnceFunc(func() {
		p.ports.CompareAndDelete(got, &serve)
		freed := make(chan struct{})
		go func() {
			defer close(freed)
			defer ch.Close()
			_ = ch.CloseWrite() // If the guest is gone, so is its listener.
			_, _ = io.CopyN(io.Discard, ch, 1)
		}()
		closesWithin(freed, unpublishPatience)
	}), nil
}
