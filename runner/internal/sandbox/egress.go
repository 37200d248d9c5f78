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

// Egress judges and serves what a sandbox asks to reach.
type Egress interface {
	ServeProxy(conn net.Conn)
	ServeDirect(conn net.Conn, host string, port uint16)
	Lookup(name string) (ports []uint16)
}

// serveStreams accepts nothing from the guest but connections for e.
func serveStreams(e Egress, channels <-chan ssh.NewChannel) {
	open := make(chan struct{}, maxStreams)
	for next := range channels {
		var to channel.Destination
		direct := false
		if next.ChannelType() == channel.DirectChannel {
			err := ssh.Unmarshal(next.ExtraData(), &to)
			direct = err == nil && to.Port <= math.MaxUint16
		}
		if !direct && next.ChannelType() != channel.ProxyChannel || len(open) == maxStreams {
			_ = next.Reject(ssh.Prohibited, "")
			continue
		}
		ch, requests, err := next.Accept()
		if err != nil {
			continue
		}
		open <- struct{}{}
		go func() {
			stream := channel.NewStream(ch, requests)
			if direct {
				e.ServeDirect(stream, to.Host, uint16(to.Port))
			} else {
				e.ServeProxy(stream)
			}
			// A stream holds memory until both sides have closed it.
			<-stream.Done()
			<-stream.Closed()
			<-open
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
