package proxy

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/internal/answers"
)

// deniedRule is the log's word for what denies a host that the user has taken back.
const deniedRule = "deny"

func takenBack() *refusal {
	return &refusal{rule: deniedRule, reason: "the user has taken this host back from the run"}
}

// rulesFor returns the rules that name a host by now, and whether the user has taken it back.
func (p *Proxy) rulesFor(host egress.Host) (rules egress.Rules, denied bool) {
	var said answers.Set
	if p.Answers != nil {
		said = p.Answers()
	}
	return said.ForHost(slices.Concat(p.Rules, p.Added(), p.served), host)
}

// servers are the open connections that a proxy has made.
type servers struct {
	mu   sync.Mutex
	open map[*cuttable]bool
}

// A cuttable connection can be ended by [Proxy.Cut]. Whoever uses it then gets a refusal, and so logs why it ended.
type cuttable struct {
	net.Conn
	host    egress.Host
	servers *servers
	cut     atomic.Bool
}

// track makes a new connection to d one that can be cut. It refuses if the host was taken back while it was dialled.
func (p *Proxy) track(conn net.Conn, d destination) (net.Conn, error) {
	c := &cuttable{Conn: conn, host: d.host, servers: &p.servers}
	p.servers.mu.Lock()
	p.servers.open[c] = true
	p.servers.mu.Unlock()
	if rules, denied := p.rulesFor(d.host); denied && len(rules.ForPort(d.port)) == 0 {
		c.Close()
		return nil, takenBack()
	}
	return c, nil
}

// Cut ends each connection to the hosts of a pattern. Config.Answers must deny them by then.
func (p *Proxy) Cut(hosts egress.Pattern) {
	p.servers.mu.Lock()
	var doomed []*cuttable
	for c := range p.servers.open {
		if hosts.Matches(c.host) {
			doomed = append(doomed, c)
		}
	}
	p.servers.mu.Unlock()
	for _, c := range doomed {
		c.cut.Store(true)
		if tcp, ok := c.Conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // Otherwise the kernel would go on sending what it has taken.
		}
		c.Close()
	}
}

func (c *cuttable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.cut.Load() {
		return 0, takenBack()
	}
	return n, err
}

func (c *cuttable) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if c.cut.Load() {
		return n, takenBack()
	}
	return n, err
}

func (c *cuttable) CloseWrite() error { return closeWrite(c.Conn) }

func (c *cuttable) NetConn() net.Conn { return c.Conn }

func (c *cuttable) Close() error {
	c.servers.mu.Lock()
	delete(c.servers.open, c)
	c.servers.mu.Unlock()
	return c.Conn.Close()
}
