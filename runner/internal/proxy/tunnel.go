package proxy

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/audit"
)

// The first byte of a TLS connection, and the range of those of its other records.
const tlsHandshake, firstRecordType, lastRecordType = 0x16, 0x14, 0x18

// greetingPatience is how long a client may be silent before the server is given a chance to speak first.
const greetingPatience = 250 * time.Millisecond

// connect serves a connection to one host and port, made by CONNECT or by way of the guest's DNS.
func (p *Proxy) connect(c *client, method, host string, port uint16) {
	x := p.begin(method, host, port)
	defer x.end()
	answered := method != audit.Connect // only a CONNECT expects a reply
	accept := func() {
		if !answered {
			_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n")
		}
		answered = true
	}
	err := func() error {
		if _, isPeer := p.peer(host); isPeer {
			return p.connectPeer(c, x, accept)
		}
		if server := x.ownServer(); server != nil {
			accept()
			p.join(c, server)
			return nil
		}
		if r := x.orHold(x.judgeHostOrRedirect); r != nil {
			return r
		}
		var server net.Conn
		var err error
		if x.mustOpen() {
			accept()
			if server = p.greeting(c, x); server == nil {
				if opened, err := p.open(c, x); opened || err != nil {
					return err
				}
			}
		}
		if x.allow(x.rules.Open()); server == nil {
			if server, err = p.dial(p.ctx, x.destination()); err != nil {
				return err
			}
		}
		accept()
		if r, ok := errors.AsType[*refusal](channel.Splice(&guarded{client: c, x: x}, x.estimateTunnel(counted{server, x}))); ok {
			return r
		}
		return nil
	}()
	if err == nil {
		return
	}
	status, message := x.refuse(err)
	if !answered {
		// Most clients show the reason phrase of a failed CONNECT, and not its body.
		phrase := http.StatusText(status)
		if status == http.StatusForbidden {
			phrase += fmt.Sprintf(" by agentspec; only the user can allow %s", cmp.Or(x.host, "this host"))
		}
		fmt.Fprintf(c, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, phrase, len(message), message)
	}
	c.Close()
}

// mustOpen reports whether the proxy needs to see the requests on a connection.
func (x *exchange) mustOpen() bool {
	_, guarded := x.agentRule()
	return guarded || x.rules.NeedsRequests() || x.p.Vault.Brokers(x.host) || x.isPastBudget() || slices.ContainsFunc(x.rules, isServed)
}

// mayTunnel reports whether a protocol other than TLS and HTTP may pass unseen.
// On an agent's host it may not: a server could still find a request in it, with a stranger's key.
func (x *exchange) mayTunnel() bool {
	_, guarded := x.agentRule()
	isOrdinary := func(r egress.Rule) bool { return !isClouds(r) }
	return !guarded && slices.ContainsFunc(x.rules.Open(), isOrdinary) && x.port != egress.HTTPSPort
}

// greeting returns a connection to the server if that speaks before the client does, as MySQL's and SMTP's do.
func (p *Proxy) greeting(c *client, x *exchange) net.Conn {
	if !x.mayTunnel() {
		return nil
	}
	_ = c.SetReadDeadline(time.Now().Add(greetingPatience))
	if _, err := c.peek(); !errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	d := x.destination()
	d.route = x.rules.Open().Route()
	conn, err := p.dial(p.ctx, d)
	if err != nil {
		return nil
	}
	server, spoke := &client{Conn: conn}, make(chan bool)
	_ = c.SetReadDeadline(time.Now().Add(headerTimeout))
	go func() {
		_, err := server.peek()
		_ = c.SetReadDeadline(time.Now())
		spoke <- err == nil
	}()
	_, err = c.peek()
	_ = conn.SetReadDeadline(time.Now())
	if !<-spoke || err == nil {
		server.Close()
		return nil
	}
	_, _ = c.SetReadDeadline(time.Time{}), conn.SetReadDeadline(time.Time{})
	return server
}

var httpStart = regexp.MustCompile(`^[A-Z-]+( |$)`)

// open hands a connection that speaks TLS or HTTP to the server, which judges each
// request. It reports false for another protocol that may pass as a tunnel.
func (p *Proxy) open(c *client, x *exchange) (opened bool, err error) {
	x.note(func(e *audit.Entry) { e.Verdict = "" }) // nothing is decided until there is a request
	_ = c.SetReadDeadline(time.Now().Add(headerTimeout))
	first, err := c.peek()
	if err != nil {
		c.Close()
		return true, nil
	}
	c.host, c.port = x.host, x.port
	switch {
	case first[0] == tlsHandshake:
		return true, p.openTLS(c, x)
	case httpStart.Match(first):
		p.serveHTTP(c)
		return true, nil
	case !x.mayTunnel():
		return false, &refusal{rule: x.rules[0].Name(), reason: "it is not HTTP, so its requests cannot be judged"}
	}
	return false, c.SetReadDeadline(time.Time{})
}

func (p *Proxy) openTLS(c *client, x *exchange) error {
	var mismatch *refusal
	conn := tls.Server(c, &tls.Config{
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if mismatch = x.judgeServerName(hello.ServerName); mismatch != nil {
				return nil, mismatch
			}
			return p.authority.issue(x.host)
		},
	})
	if err := conn.HandshakeContext(p.ctx); mismatch != nil {
		return mismatch
	} else if err != nil {
		return &refusal{rule: x.rules[0].Name(), reason: fmt.Sprintf("its TLS must be opened, and the client did not accept the certificates in $SSL_CERT_FILE (%v)", err)}
	}
	p.serveHTTP(conn)
	return nil
}

func (x *exchange) judgeServerName(name string) *refusal {
	if host, _ := egress.ParseHost(name); name == "" || host == x.host {
		return nil
	}
	return &refusal{rule: x.rules[0].Name(), reason: fmt.Sprintf("its TLS handshake names another host, %.100q", name)}
}

// judgeTunnelName judges the name in a handshake that the proxy does not open. The server will go by that name.
func (x *exchange) judgeTunnelName(name string) *refusal {
	_, toAddress := x.host.Addr()
	if name == "" && !toAddress && x.port == egress.HTTPSPort {
		// Without a name, a shared server goes by the Host header, which is not seen. On other ports, clients of databases often send none.
		return &refusal{rule: x.rules[0].Name(), reason: "its TLS handshake names no host"}
	}
	if host, err := egress.ParseHost(name); err == nil && toAddress {
		named, _ := x.p.rulesFor(host)
		if len(named.ForPort(x.port).Open()) > 0 {
			return nil
		}
	}
	return x.judgeServerName(name)
}

// A guarded client is a tunnel's. If it starts TLS, it must name the host that was
// judged: many sites share one address, and the name picks among them.
type guarded struct {
	*client
	x       *exchange
	checked bool
}

func (g *guarded) Read(p []byte) (int, error) {
	if !g.checked {
		g.checked = true
		if err := g.check(); err != nil {
			return 0, err
		}
	}
	return g.client.Read(p)
}

func (g *guarded) check() error {
	first, err := g.peek()
	if err != nil || !isRecord(first) {
		return err
	}
	var seen bytes.Buffer
	verdict := &refusal{rule: g.x.rules[0].Name(), reason: "its TLS handshake cannot be read"}
	_ = tls.Server(listening{g.client, io.TeeReader(g.client, &seen)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			verdict = g.x.judgeTunnelName(hello.ServerName)
			return nil, io.EOF
		},
	}).Handshake()
	g.unread = append(seen.Bytes(), g.unread...)
	if verdict != nil {
		return verdict
	}
	return nil
}

// isRecord reports whether data starts as any TLS record does. Some servers skip others before the handshake's.
func isRecord(data []byte) bool {
	return data[0] == tlsHandshake || data[0] >= firstRecordType && data[0] <= lastRecordType && (len(data) < 2 || data[1] == 3)
}

// listening lets crypto/tls read a handshake without answering it.
type listening struct {
	net.Conn
	r io.Reader
}

func (l listening) Read(p []byte) (int, error) { return l.r.Read(p) }
func (listening) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }

// counted adds the traffic with a server to an exchange's.
type counted struct {
	io.ReadWriteCloser
	x *exchange
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	c.x.received.Add(int64(n))
	return n, err
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Write(p)
	c.x.sent.Add(int64(n))
	return n, err
}

func (c counted) CloseWrite() error { return closeWrite(c.ReadWriteCloser) }

// NetConn returns nil for a WebSocket, whose frames show whether it was cut.
func (c counted) NetConn() net.Conn {
	conn, _ := c.ReadWriteCloser.(net.Conn)
	return conn
}
