package sandbox

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/handover"
)

const dialPatience = 30 * time.Second

var errNoServer = errors.New("nothing listens there")

// sockets takes the connections that a guest hands over, and closes those that are left when the sandbox ends.
type sockets struct {
	line   handover.Line
	places places
	ended  chan struct{}

	mu      sync.Mutex
	open    map[*handed]bool
	waiting map[uint64]chan *handed // by ticket
	ticket  uint64
}

func newSockets(line handover.Line, p places) *sockets {
	return &sockets{line: line, places: p, ended: make(chan struct{}), open: map[*handed]bool{}, waiting: map[uint64]chan *handed{}}
}

// A handed connection counts as open until it is closed.
type handed struct {
	*net.TCPConn
	owner *sockets
}

func (h *handed) Close() error {
	h.owner.mu.Lock()
	if h.owner.open[h] {
		delete(h.owner.open, h)
		h.owner.places.free()
	}
	h.owner.mu.Unlock()
	return h.TCPConn.Close()
}

// serve gives e the sandbox's connections until the line ends.
func (s *sockets) serve(e Egress) {
	defer s.closeAll()
	for {
		m, socket, err := s.line.Receive()
		if err != nil && !errors.Is(err, handover.ErrRefused) {
			return
		}
		conn := s.count(socket)
		serve, forEgress := egressFor(e, m.Kind, m.Destination)
		switch {
		case m.Kind == channel.PortChannel && s.answer(m.Ticket, conn):
		case conn == nil:
		case forEgress:
			go serve(conn)
		default:
			channel.Reset(conn)
		}
	}
}

// count returns nil for no socket, and for one more than a sandbox may have.
func (s *sockets) count(socket *net.TCPConn) *handed {
	if socket == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.places.take() {
		_ = socket.SetLinger(0) // a reset, so that the client does not take it for an empty reply
		socket.Close()
		return nil
	}
	_ = socket.SetWriteBuffer(maxUnsent)
	conn := &handed{socket, s}
	s.open[conn] = true
	return conn
}

// maxUnsent bounds what the kernel holds for a client that stalls.
const maxUnsent = 208 << 10

func (s *sockets) closeAll() {
	close(s.ended)
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.open {
		// Whoever has it may still read what the sandbox sent last, and then finds its end.
		time.AfterFunc(exitPatience, func() { conn.Close() })
	}
}

// answer reports whether anyone was waiting for the connection, which is nil for a refusal.
func (s *sockets) answer(ticket uint64, conn *handed) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	answered, waits := s.waiting[ticket]
	if waits {
		delete(s.waiting, ticket)
		answered <- conn
	}
	return waits
}

// dial has the guest connect to a server of its loopback, and hand that connection over.
func (s *sockets) dial(destination []byte) (net.Conn, error) {
	answered := make(chan *handed, 1)
	s.mu.Lock()
	s.ticket++
	ticket := s.ticket
	s.waiting[ticket] = answered
	s.mu.Unlock()
	giveUp := func() { s.answer(ticket, nil) }
	defer time.AfterFunc(dialPatience, giveUp).Stop()
	if s.line.Send(handover.Message{Kind: channel.PortChannel, Destination: destination, Ticket: ticket}, nil) != nil {
		giveUp()
	}
	select {
	case conn := <-answered:
		if conn != nil {
			return conn, nil
		}
	case <-s.ended:
	}
	return nil, errNoServer
}
