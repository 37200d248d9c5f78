// Package proxy is a sandbox's only way out. It judges each connection and
// request on the host, swaps placeholders for secrets, and logs what it decided.
//
// It judges a name, resolves it, judges the address, and dials that very address.
// A connection is a blind tunnel unless its host has a brokered secret or only
// some requests are allowed. Then TLS is opened, and each request is judged.
package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/answers"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/chanio"
	"github.com/agentspec/agentspec/runner/internal/forge"
	"github.com/agentspec/agentspec/runner/internal/tokens"
)

const (
	maxRequests   = 4096 // in progress; HTTP/2 has many on one connection
	headerTimeout = time.Minute
	idleTimeout   = 5 * time.Minute
)

// Config is what a proxy works with.
type Config struct {
	Rules   egress.Rules
	Added   func() egress.Rules // rules that the user has allowed since the start
	Vault   *secret.Vault
	Git     *forge.Forge // nil if no repository is granted
	Log     *auditlog.Log
	Network Network
	Peers   Peers  // the run's services; nil if it has none
	Service string // the name of the service whose proxy this is, if it is one's

	// DeniedHosts are those to which no server can send the sandbox on.
	DeniedHosts []egress.Pattern

	// Phase is set if this is the proxy of one.
	Phase audit.Phase

	// Answers, if set, gives what the user has granted to this run alone by then, and what they have taken from it.
	Answers func() answers.Set
	// Run is the run's name, if this is the proxy of its agent. Only then does a denial offer a grant.
	Run string
	// Desk, if set, holds a denied request while the user answers.
	Desk *answers.Desk

	// Container is the name of the container whose proxy this is, if it is one's. Its peers are other containers.
	Container string

	// DialOwn connects to a server in the sandbox, at addr or, if that is zero, at either loopback.
	// It is nil if the sandbox has no loopback of its own.
	DialOwn func(addr netip.Addr, port uint16) (net.Conn, error)

	// Reports, unless it is nil, takes what the agent says of its turns.
	Reports http.Handler

	// GuardAgentHosts has the hosts of the agent's rules take no credential but those of Vault.
	GuardAgentHosts bool

	// Tokens, unless it is nil, counts the traffic that goes to Models.
	Tokens *tokens.Meter
	Models tokens.Models
}

// A Proxy serves one run.
type Proxy struct {
	Config
	authority *authority
	server    *http.Server
	accepted  chan net.Conn
	ctx       context.Context // ends with the proxy
	cancel    context.CancelFunc

	dials, requests, fast chan struct{} // hold a token for each in progress
	uploads               uploads
	servers               servers
	redirects             redirects
	bodies                *semaphore.Weighted // the bytes of requests that are held in memory
	served                egress.Rules        // see [servedRules]

	mu     sync.Mutex
	active map[*exchange]bool
}

// New starts a proxy, with a certificate authority of its own.
func New(c Config) (*Proxy, error) {
	authority, err := newAuthority()
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		Config: c, authority: authority, accepted: make(chan net.Conn), active: map[*exchange]bool{},
		dials: make(chan struct{}, maxDials), requests: make(chan struct{}, maxRequests), fast: make(chan struct{}, fastRequests),
	}
	p.bodies = semaphore.NewWeighted(maxHeldBodies)
	p.served = servedRules(c)
	p.servers.open = map[*cuttable]bool{}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.server = &http.Server{
		Handler:                      http.HandlerFunc(p.handle),
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               64 << 10,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0), // it would quote the sandbox on the user's terminal
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 128 << 10, MaxReceiveBufferPerStream: 64 << 10},
		BaseContext:                  func(net.Listener) context.Context { return p.ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if opened, ok := conn.(*tls.Conn); ok {
				conn = opened.NetConn()
			}
			return context.WithValue(ctx, clientKey{}, conn)
		},
	}
	go func() { _ = p.server.Serve(chanio.Listener{Conns: p.accepted, Closed: p.ctx.Done()}) }()
	return p, nil
}

// Certificate returns the authority's, in PEM, for the sandbox to trust.
func (p *Proxy) Certificate() []byte { return p.authority.pem }

// Close ends every connection, and logs what was still going on.
func (p *Proxy) Close() {
	p.cancel()
	p.mu.Lock()
	active := p.active
	p.active = nil
	p.mu.Unlock()
	for x := range active {
		x.end()
	}
}

// ServeProxy takes over a connection that speaks the HTTP proxy protocol.
func (p *Proxy) ServeProxy(conn net.Conn) { p.serveHTTP(&client{Conn: conn}) }

// ServeDirect takes over a connection that the sandbox says is to host and port.
func (p *Proxy) ServeDirect(conn net.Conn, host string, port uint16) {
	p.connect(&client{Conn: conn}, audit.TCP, host, port)
}

// Lookup returns the ports on which a name is allowed, or nil if the name is not. It resolves nothing.
func (p *Proxy) Lookup(name string) []uint16 {
	if record, owner, found := strings.Cut(name, " "); found {
		x := p.begin(audit.DNS, owner, 0)
		x.refuse(&refusal{rule: defaultRule, reason: "the sandbox's DNS has addresses only, and no " + record + " records; name the host and its port instead"})
		x.end()
		return nil
	}
	if ports, isPeer := p.peer(name); isPeer {
		return append([]uint16{}, ports...)
	}
	x := p.begin(audit.DNS, name, 0)
	if r := x.judgeHostOrRedirect(); r != nil {
		x.refuse(r)
		x.end()
		return x.portsToHold(r)
	}
	x.forget()
	return x.rules.Ports()
}

func (p *Proxy) serveHTTP(conn net.Conn) {
	select {
	case p.accepted <- conn:
	case <-p.ctx.Done():
		conn.Close()
	}
}
