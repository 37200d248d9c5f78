package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/internal/published"
)

const (
	maxDials       = 256 // in progress
	maxAddresses   = 8   // tried for one name
	dialTimeout    = 30 * time.Second
	nextAddress    = 250 * time.Millisecond // how long one address has before the next is tried beside it
	lookupPatience = 3 * time.Second        // where an upstream proxy can resolve the name in our place
)

// A destination is a host and port, and the route that the rules give to it.
type destination struct {
	host  egress.Host
	port  uint16
	route egress.Route
	rule  string
	plain bool // HTTP without TLS, which an upstream proxy takes as a request and not as a tunnel
	http2 bool
	fast  bool // it gets a large HTTP/2 window

	// The connection will carry a secret. A destination is the key of its transport, so other requests' connections are not reused.
	secret bool
}

func (x *exchange) destination() destination {
	return destination{host: x.host, port: x.port, route: x.rules.Route(), rule: x.rules[0].Name()}
}

func (d destination) authority() string {
	return net.JoinHostPort(string(d.host), strconv.Itoa(int(d.port)))
}

// upstream returns the host's own proxy for d, or nil. A fixed address is dialled directly.
func (n Network) upstream(d destination) (*url.URL, error) {
	if d.route.Address.IsValid() {
		return nil, nil
	}
	scheme := "https"
	if d.plain || d.port == 80 {
		scheme = "http"
	}
	via, err := n.Upstream(&url.URL{Scheme: scheme, Host: d.authority()})
	if err != nil || via != nil && via.Scheme != "http" && via.Scheme != "https" {
		return nil, errors.New("the host's proxy variable is not an http:// or https:// URL, with any password percent-encoded") // and it may hold a password
	}
	return via, nil
}

// addresses resolves d and returns the addresses that its route permits. Behind an
// upstream proxy, a name that cannot be resolved here gives none and no error.
func (n Network) addresses(ctx context.Context, d destination, upstream bool) ([]netip.Addr, error) {
	if d.route.Address.IsValid() {
		return []netip.Addr{d.route.Address}, nil
	}
	literal, isLiteral := d.host.Addr()
	found := []netip.Addr{literal}
	if !isLiteral {
		if upstream {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, lookupPatience)
			defer cancel()
		}
		var err error
		if found, err = n.Resolve(ctx, string(d.host)); err != nil || len(found) == 0 {
			if upstream {
				return nil, nil
			}
			// The resolver's own words would name the host's DNS server.
			return nil, fmt.Errorf("the name %s does not resolve", d.host)
		}
	}
	own := n.Own()
	class := func(addr netip.Addr) egress.Class {
		if slices.Contains(own, addr.Unmap()) { // this host by another door
			return egress.Special
		}
		return egress.Classify(addr)
	}
	permitted := slices.DeleteFunc(slices.Clone(found), func(addr netip.Addr) bool { return !d.route.Permits(class(addr)) })
	// An upstream proxy picks the address by itself, so there all must be permitted.
	if len(permitted) == len(found) || len(permitted) > 0 && !upstream {
		return permitted[:min(len(permitted), maxAddresses)], nil
	}
	if slices.ContainsFunc(found, func(addr netip.Addr) bool { return class(addr) == egress.Special }) {
		return nil, &refusal{rule: d.rule, reason: "its address is a loopback, link-local, metadata or reserved one, or the host's own"}
	}
	fields := "private: true"
	if d.port != egress.HTTPSPort {
		fields = fmt.Sprintf("{private: true, ports: [%d]}", d.port)
	}
	return nil, &refusal{rule: d.rule, reason: "its address is private", fix: fixLine(d.host, fields)}
}

// dial connects to d. For a plain request behind an upstream proxy, it connects to that proxy.
func (p *Proxy) dial(ctx context.Context, d destination) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r := p.uploads.check(p.limitsFor(d.host), 1); r != nil {
		return nil, r
	}
	select {
	case p.dials <- struct{}{}:
		defer func() { <-p.dials }()
	case <-ctx.Done():
		return nil, errors.New("too many connections are being made at once")
	}
	via, err := p.Network.upstream(d)
	if err != nil {
		return nil, err
	}
	addrs, err := p.Network.addresses(ctx, d, via != nil)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	if via != nil {
		conn, err = p.dialUpstream(ctx, via, d)
	} else {
		conn, err = p.Network.dialFirst(ctx, addrs, d.port)
	}
	if err != nil {
		return nil, err
	}
	// This comes after connecting, since a run could publish the port at any time before that.
	if d.secret && p.leadsIntoSandbox(d) {
		conn.Close()
		return nil, &refusal{rule: d.rule, reason: fmt.Sprintf("port %d of the host leads into a sandbox, so no secret is sent there", d.port)}
	}
	return p.adopt(conn, d)
}

// adopt has a connection to d keep to maxUpload, and end when its host is taken back or the proxy ends.
func (p *Proxy) adopt(conn net.Conn, d destination) (net.Conn, error) {
	conn, err := p.track(conn, d)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(p.ctx, func() { conn.Close() })
	return &metered{Conn: conn, uploads: &p.uploads, limits: p.limitsFor(d.host), stop: stop}, nil
}

// leadsIntoSandbox reports whether d is a port that some run publishes. Only a fixed address can be this machine's.
func (p *Proxy) leadsIntoSandbox(d destination) bool {
	return p.Network.IsOwn(d.route.Address) && published.IsClaimed(d.port)
}

// dialFirst returns the first connection that any of the addresses gives, so that a dead one costs little.
func (n Network) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	var first error
	for pending := 0; len(addrs) > 0 || pending > 0; {
		var impatient <-chan time.Time
		if len(addrs) > 0 {
			target := netip.AddrPortFrom(addrs[0].Unmap(), port)
			addrs = addrs[1:]
			pending++
			impatient = time.After(nextAddress)
			go func() {
				conn, err := n.Dial(ctx, target.String())
				select {
				case results <- result{conn, err}:
				case <-ctx.Done():
					if err == nil {
						conn.Close()
					}
				}
			}()
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.conn, nil
			}
			pending--
			first = cmp.Or(first, r.err)
		case <-impatient:
		case <-ctx.Done():
			return nil, errors.New("the connection timed out")
		}
	}
	return nil, first
}

func (p *Proxy) dialUpstream(ctx context.Context, via *url.URL, d destination) (net.Conn, error) {
	port := via.Port()
	if port == "" {
		port = fmt.Sprint(schemePort(via))
	}
	conn, err := p.Network.Dial(ctx, net.JoinHostPort(via.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the host's own proxy: %w", err)
	}
	if d.plain {
		return conn, nil
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: p.Network.Roots()})
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: d.authority()}, Host: d.authority(), Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	var reply *http.Response
	reader := bufio.NewReader(io.LimitReader(conn, 64<<10))
	if err = request.Write(conn); err == nil {
		reply, err = http.ReadResponse(reader, request)
	}
	if err == nil && reply.StatusCode != http.StatusOK {
		err = errors.New(reply.Status)
	}
	stillOpen := stop()
	if err == nil && !stillOpen {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the host's own proxy did not connect: %w", err)
	}
	early, _ := reader.Peek(reader.Buffered()) // from a server that speaks first
	return &client{Conn: conn, unread: early}, nil
}
