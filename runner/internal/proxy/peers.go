package proxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/audit"
)

// Peers are the other sandboxes of a run, by name. A peer's name hides a host of that name, and no secret is sent to a peer.
// What passes between a run's sandboxes never leaves the run, so it is logged only if it is denied.
type Peers interface {
	// Ports returns those that a peer can be reached on, and whether there is such a peer.
	Ports(name string) (ports []uint16, ok bool)
	Dial(name string, port uint16) (net.Conn, error)
}

// peerRule is the log's word for what decides a connection to a peer.
const peerRule = "services"

func peerName(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

func (p *Proxy) peer(host string) (ports []uint16, ok bool) {
	if p.Peers == nil {
		return nil, false
	}
	return p.Peers.Ports(peerName(host))
}

// judgePeer refuses a port that the exchange's peer does not offer.
func (x *exchange) judgePeer() error {
	if ports, _ := x.p.peer(x.entry.Host); slices.Contains(ports, x.port) {
		return nil
	}
	if x.p.Container != "" {
		return &refusal{rule: "containers", reason: fmt.Sprintf("that container does not listen on port %d", x.port), passing: true}
	}
	return &refusal{rule: peerRule, reason: fmt.Sprintf("port %d is not among that service's ports", x.port)}
}

// connectPeer joins a client to a peer. accept tells the client that it is connected.
func (p *Proxy) connectPeer(c *client, x *exchange, accept func()) error {
	if err := x.judgePeer(); err != nil {
		return err
	}
	server, err := p.Peers.Dial(peerName(x.entry.Host), x.port)
	if err != nil && x.entry.Method == audit.TCP {
		resettable{c}.Reset() // The guest has accepted it already, so this is the nearest to a refusal.
		return nil
	}
	if err != nil {
		return err
	}
	accept()
	p.join(c, server)
	return nil
}

// join passes all that a client and a server within the run say to each other.
func (p *Proxy) join(c *client, server net.Conn) {
	defer context.AfterFunc(p.ctx, func() { server.Close() })()
	_ = channel.Splice(resettable{c}, server) // How it ended is between the two.
}

// A resettable client passes a reset on to its connection.
type resettable struct{ *client }

func (r resettable) Reset() {
	if hijacked, ok := r.Conn.(*client); ok {
		resettable{hijacked}.Reset()
	} else {
		channel.Reset(r.Conn)
	}
	r.Close()
}

// forwardToPeer is [Proxy.forward] for a request to a peer, which passes as it is.
func (p *Proxy) forwardToPeer(w http.ResponseWriter, r *http.Request, _ *client, x *exchange, _ bool) error {
	if err := x.judgePeer(); err != nil {
		return err
	}
	return relayWithin(w, r, func() (net.Conn, error) { return p.Peers.Dial(peerName(x.entry.Host), x.port) })
}

// relayWithin passes a request as it is to a server within the run.
func relayWithin(w http.ResponseWriter, r *http.Request, dial func() (net.Conn, error)) (failure error) {
	relay := httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.RawQuery = r.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				request.Out.Header[name] = r.Header[name]
			}
		},
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return dial() },
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10,
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler:  func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is.
	relay.ServeHTTP(w, r)
	return failure
}

// forOwner words a refusal's remedy for the service or the container that was refused, if it was one.
func (p *Proxy) forOwner(r *refusal) *refusal {
	var field string
	switch {
	case p.Container != "":
		field = "containers"
	case p.Service != "":
		field = fmt.Sprintf("services: %q", p.Service)
	case p.Phase != "":
		field = string(p.Phase)
	default:
		return r
	}
	own := &refusal{rule: r.rule, reason: r.reason}
	if r.fix != "" {
		own.fix = field + ": " + r.fix
	}
	return own
}
