package sandbox

import (
	"encoding/binary"
	"math"
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// maxStreams bounds the connections that a sandbox can have open.
const maxStreams = 4096

// places holds a token for each of them, whether it is a stream or has been handed over.
type places chan struct{}

func (p places) take() bool {
	select {
	case p <- struct{}{}:
		return true
	default:
		return false
	}
}

func (p places) free() { <-p }

// Egress judges and serves what a sandbox asks to reach.
type Egress interface {
	ServeProxy(conn net.Conn)
	ServeDirect(conn net.Conn, host string, port uint16)
	Lookup(name string) (ports []uint16)
}

// egressFor returns what serves a kind of connection, unless the guest may not ask for that.
func egressFor(e Egress, kind string, destination []byte) (serve func(net.Conn), ok bool) {
	var to channel.Destination
	if kind == channel.DirectChannel && ssh.Unmarshal(destination, &to) == nil && to.Port <= math.MaxUint16 {
		return func(conn net.Conn) { e.ServeDirect(conn, to.Host, uint16(to.Port)) }, true
	}
	return func(conn net.Conn) { e.ServeProxy(conn) }, kind == channel.ProxyChannel
}

// serveStreams accepts nothing from the guest but connections for e.
func serveStreams(e Egress, channels <-chan ssh.NewChannel, open places) {
	for next := range channels {
		serve, ok := egressFor(e, next.ChannelType(), next.ExtraData())
		if !ok || !open.take() {
			_ = next.Reject(ssh.Prohibited, "")
			continue
		}
		ch, requests, err := next.Accept()
		if err != nil {
			open.free()
			continue
		}
		go func() {
			stream := channel.NewStream(ch, requests)
			serve(stream)
			// A stream holds memory until both sides have closed it.
			<-stream.Done()
			<-stream.Closed()
			open.free()
		}()
	}
}

func serveLookups(e Egress, requests <-chan *ssh.Request) {
	for r := range requests {
		var ports []uint16
		if r.Type == channel.LookupRequest {
			ports = e.Lookup(string(r.Payload))
		}
		var reply []byte
		for _, port := range ports {
			reply = binary.BigEndian.AppendUint16(reply, port)
		}
		_ = r.Reply(ports != nil, reply)
	}
}
