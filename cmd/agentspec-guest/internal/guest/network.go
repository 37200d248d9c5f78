package guest

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/handover"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// maxListeners bounds the pairs of a name and a port that the sandbox can look up.
const maxListeners = 8192

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A network hands each of the sandbox's connections to the runner, which judges it.
//
// Tools that heed the proxy variables come to the proxy's port. For the rest, DNS
// gives each allowed name a loopback address of its own, so that the address
// tells which name was meant.
type network struct {
	runner    ssh.Conn
	line      *handover.Line // if it is set, the runner gets each socket itself
	addresses map[string]netip.Addr
	last      netip.Addr
	listening map[netip.AddrPort]bool
	forwarded sync.Map // holds each port of the loopback that leads to a service
	ports     sync.Map // holds each port that a name has, as a uint16
}

func (g *guest) serveNetwork(runner ssh.Conn) error {
	if g.hostsLoopback {
		return nil
	}
	n := &network{
		runner: runner, line: g.line, addresses: map[string]netip.Addr{}, last: namesRange.Addr(),
		listening: map[netip.AddrPort]bool{},
	}
	g.network = n
	if !g.hosted() { // where the resolver is not the guest's to set
		dns, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(loopback, 53)))
		if err != nil {
			return err
		}
		go n.serveDNS(dns)
	}
	return n.listen(netip.MustParseAddrPort(inside.ProxyAddress), channel.ProxyChannel, nil)
}

func (n *network) listen(at netip.AddrPort, kind string, destination []byte) error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	n.accept(listener, kind, destination)
	return nil
}

// listenFor listens at a name's address, beside any server that has the same port on every address.
func (n *network) listenFor(name string, at netip.AddrPort) error {
	n.ports.Store(at.Port(), true)
	config := net.ListenConfig{Control: sharePort}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", at.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		shareWithServers(at.Port())
		listener, err = config.Listen(context.Background(), "tcp", at.String())
	}
	if err != nil {
		return err
	}
	n.accept(listener.(*net.TCPListener), channel.DirectChannel, ssh.Marshal(channel.Destination{Host: name, Port: uint32(at.Port())}))
	return nil
}

func (n *network) accept(listener *net.TCPListener, kind string, destination []byte) {
	go channel.AcceptAll(listener.AcceptTCP, func(conn *net.TCPConn) { go n.forward(conn, kind, destination) })
}

func (n *network) forward(conn *net.TCPConn, kind string, destination []byte) {
	// If too many are on their way, the kernel refuses, and the channel carries this one.
	if n.line != nil && n.line.Send(handover.Message{Kind: kind, Destination: destination}, conn) == nil {
		conn.Close()
		return
	}
	ch, requests, err := n.runner.OpenChannel(kind, destination)
	if err != nil {
		_ = conn.SetLinger(0) // a reset, so that the client does not take it for an empty reply
		conn.Close()
		return
	}
	_ = conn.SetWriteBuffer(128 << 10) // or the kernel holds megabytes for each client that stalls
	_ = channel.Splice(conn, channel.NewStream(ch, requests))
}

func (n *network) serveDNS(conn *net.UDPConn) {
	packet := make([]byte, 4096)
	for {
		size, from, err := conn.ReadFromUDPAddrPort(packet)
		var m dnsmessage.Message
		if err != nil || m.Unpack(packet[:size]) != nil || m.Response || len(m.Questions) != 1 {
			continue
		}
		if reply, err := n.answer(m.ID, m.Questions[0]).Pack(); err == nil {
			_, _ = conn.WriteToUDPAddrPort(reply, from)
		}
	}
}

var errNotAllowed = errors.New("not allowed")

// missedRecords are the types of record that a program fails without. The log says that there are none.
var missedRecords = map[dnsmessage.Type]string{dnsmessage.TypeSRV: "SRV", dnsmessage.TypeMX: "MX", dnsmessage.TypeTXT: "TXT"}

func isLocalhost(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

func (n *network) answer(id uint16, q dnsmessage.Question) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, Authoritative: true, RecursionDesired: true, RecursionAvailable: true},
		Questions: []dnsmessage.Question{q},
	}
	name := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET}
	if record, ok := missedRecords[q.Type]; ok {
		_, _, _ = n.runner.SendRequest(channel.LookupRequest, true, []byte(record+" "+name))
	}
	if q.Type == dnsmessage.TypeAAAA && isLocalhost(name) {
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: netip.IPv6Loopback().As16()}}}
	}
	if q.Type != dnsmessage.TypeA {
		return reply
	}
	switch addr, err := n.lookup(name); {
	case errors.Is(err, errNotAllowed):
		reply.RCode = dnsmessage.RCodeNameError
	case err != nil:
		reply.RCode = dnsmessage.RCodeServerFailure
	default:
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
	}
	return reply
}

// lookup asks the runner each time, since a name can be allowed while the sandbox runs.
func (n *network) lookup(name string) (netip.Addr, error) {
	if isLocalhost(name) {
		return loopback, nil
	}
	allowed, ports, err := n.runner.SendRequest(channel.LookupRequest, true, []byte(name))
	if err == nil && !allowed {
		err = errNotAllowed
	}
	if err != nil {
		return netip.Addr{}, err
	}
	addr, known := n.addresses[name]
	if !known {
		if len(n.listening) >= maxListeners {
			return addr, errors.New("too many names")
		}
		addr = n.last.Next()
		n.addresses[name], n.last = addr, addr
	}
	for pair := range slices.Chunk(ports, 2) {
		if at := netip.AddrPortFrom(addr, binary.BigEndian.Uint16(pair)); !n.listening[at] {
			n.listening[at] = n.listenFor(name, at) == nil
		}
	}
	return addr, nil
}
