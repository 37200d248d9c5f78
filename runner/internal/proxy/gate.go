package proxy

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

const (
	maxAtGate    = 4096
	maxGateBytes = 16 << 10
	gatePatience = 10 * time.Second
)

// A Gate is the proxy's port on the host's own loopback, for a sandbox that shares that.
// Any program of the host can reach it, so each connection must show a token.
type Gate struct {
	listener *net.TCPListener
	token    string
}

// NewGate listens on a free port. The Gate must be closed.
func NewGate() (*Gate, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	return &Gate{l, strings.ToLower(rand.Text())}, err
}

// Port returns its port.
func (g *Gate) Port() uint16 { return g.listener.Addr().(*net.TCPAddr).AddrPort().Port() }

// Authority returns what stands between "http://" and the end of a proxy variable.
func (g *Gate) Authority() string { return fmt.Sprintf("agentspec:%s@127.0.0.1:%d", g.token, g.Port()) }

// Close stops listening.
func (g *Gate) Close() { g.listener.Close() }

// Serve passes on each connection whose first request has the token, until the Gate is closed.
func (g *Gate) Serve(admit func(net.Conn)) {
	open := make(chan struct{}, maxAtGate)
	channel.AcceptAll(g.listener.AcceptTCP, func(conn *net.TCPConn) {
		open <- struct{}{}
		go g.check(&gated{TCPConn: conn, leave: sync.OnceFunc(func() { <-open })}, admit)
	})
}

func (g *Gate) check(conn *gated, admit func(net.Conn)) {
	_ = conn.SetReadDeadline(time.Now().Add(gatePatience))
	request, err := http.ReadRequest(bufio.NewReader(io.TeeReader(io.LimitReader(conn.TCPConn, maxGateBytes), &conn.seen)))
	want := "Basic " + base64.StdEncoding.EncodeToString([]byte("agentspec:"+g.token))
	if err != nil || subtle.ConstantTimeCompare([]byte(request.Header.Get("Proxy-Authorization")), []byte(want)) != 1 {
		fmt.Fprint(conn, "HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"agentspec\"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
		conn.Close()
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	admit(conn)
}

// A gated connection gives again what the Gate has read of it.
type gated struct {
	*net.TCPConn
	seen  bytes.Buffer
	leave func()
}

func (c *gated) Read(p []byte) (int, error) {
	if c.seen.Len() > 0 {
		return c.seen.Read(p)
	}
	return c.TCPConn.Read(p)
}

func (c *gated) WriteTo(w io.Writer) (int64, error) { return channel.Copy(w, c) }

func (c *gated) Close() error {
	c.leave()
	return c.TCPConn.Close()
}
