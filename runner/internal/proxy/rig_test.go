package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/test/testenv"
)

const (
	value  = "s3cr3t/Value+0123"
	public = "93.184.215.14" // only ever given to the rig's dialer
)

// A rig is a proxy whose resolver is a table, and whose dialer notes each
// address and connects to the test's own server on loopback in its place.
type rig struct {
	*Proxy
	t       *testing.T
	address string // of the proxy's port
	logFile string
	token   string // the placeholder, if there is a secret

	mu              sync.Mutex
	names           map[string][]string // any other resolves to public
	server          int
	upstream        *url.URL
	lookups, dialed []string
}

func rule(host egress.Pattern, requests ...egress.Request) egress.Rule {
	return egress.Rule{Host: host, Ports: []uint16{80, 443}, Requests: requests}
}

// newRig brokers a secret to the host api.test.
func newRig(t *testing.T, server int, rules ...egress.Rule) *rig {
	file := filepath.Join(t.TempDir(), "token")
	testenv.WriteFile(t, file, "\ufeff"+value+"\r\n")
	return newRigWith(t, server, plan.SecretSource{File: file}, rules...)
}

func newRigWith(t *testing.T, server int, source plan.SecretSource, rules ...egress.Rule) *rig {
	r := &rig{t: t, server: server, logFile: filepath.Join(t.TempDir(), "log"), names: map[string][]string{}}
	vault, err := secret.Open(t.Context(), []plan.Secret{{Name: "TOKEN", Broker: []egress.Pattern{"api.test"}}}, map[string]plan.SecretSource{"TOKEN": source}, t.TempDir(), "")
	testenv.Check(t, err)
	r.token = vault.Env()[0][len("TOKEN="):]
	log := auditlog.New(r.logFile, vault.Needles().MaskString)
	r.Proxy, err = New(Config{Rules: rules, Added: func() egress.Rules { return nil }, Vault: vault, Log: log, Network: Network{
		Resolve:  r.resolve,
		Dial:     r.record,
		Upstream: func(*url.URL) (*url.URL, error) { return r.upstream, nil },
		Own:      func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("93.184.215.99")} },
		Roots:    func() *x509.CertPool { return pool([]byte(testenv.Authority())) },
	}})
	testenv.Check(t, err)
	t.Cleanup(func() { r.Close(); log.Close() })
	r.address = fmt.Sprint("127.0.0.1:", testenv.ServeTCP(t, func(conn *net.TCPConn) { r.ServeProxy(conn) }))
	return r
}

func pool(pem []byte) *x509.CertPool {
	p := x509.NewCertPool()
	p.AppendCertsFromPEM(pem)
	return p
}

func (r *rig) resolve(_ context.Context, name string) (addrs []netip.Addr, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lookups = append(r.lookups, name)
	found, listed := r.names[name]
	if !listed {
		found = []string{public}
	}
	for _, s := range found {
		addrs = append(addrs, netip.MustParseAddr(s))
	}
	if addrs == nil {
		return nil, errors.New("no such host")
	}
	return addrs, nil
}

func (r *rig) record(_ context.Context, address string) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dialed = append(r.dialed, address)
	if r.server == 0 {
		return nil, errors.New("connection refused")
	}
	return net.Dial("tcp", fmt.Sprint("127.0.0.1:", r.server))
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// traffic returns what was looked up and dialled since the last call.
func (r *rig) traffic() (lookups, dialed []string) {
	r.set(func() { lookups, dialed, r.lookups, r.dialed = r.lookups, r.dialed, nil, nil })
	return lookups, dialed
}

func (r *rig) tlsConfig() *tls.Config {
	return &tls.Config{RootCAs: pool(append(r.Certificate(), "\n"+testenv.Authority()...))}
}

func (r *rig) client(http2 bool) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.address}), TLSClientConfig: r.tlsConfig(), ForceAttemptHTTP2: http2, DisableCompression: true}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

// A wire is a connection to the proxy on which a test writes the bytes itself.
type wire struct {
	net.Conn
	*bufio.Reader
	t *testing.T
}

func newWire(t *testing.T, conn net.Conn) wire { return wire{conn, bufio.NewReader(conn), t} }

func (w wire) Read(p []byte) (int, error) { return w.Reader.Read(p) }

func (r *rig) plain() wire {
	conn, err := net.Dial("tcp", r.address)
	testenv.Check(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	testenv.Check(r.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return newWire(r.t, conn)
}

func (r *rig) connect(authority string) (wire, answer) {
	w := r.plain()
	return w, w.ask("CONNECT " + authority + " HTTP/1.1\r\nHost: " + authority + "\r\n\r\n")
}

func (r *rig) handshake(authority, serverName string) (*tls.Conn, error) {
	w, a := r.connect(authority)
	a.is(http.StatusOK, "")
	config := r.tlsConfig()
	config.ServerName = serverName
	conn := tls.Client(w, config)
	return conn, conn.Handshake()
}

func (r *rig) secure(host string) wire {
	conn, err := r.handshake(host+":443", host)
	testenv.Check(r.t, err)
	return newWire(r.t, conn)
}

// send makes one request inside CONNECT and TLS. Each header is a whole line.
func (r *rig) send(host, request string, headers ...string) answer {
	text := request + " HTTP/1.1\r\nHost: " + host + "\r\n"
	for _, h := range headers {
		text += h + "\r\n"
	}
	return r.secure(host).ask(text + "\r\n")
}

type answer struct {
	*http.Response
	body string
	t    *testing.T
}

func (w wire) ask(request string) answer {
	w.t.Helper()
	_, err := io.WriteString(w, request)
	testenv.Check(w.t, err)
	reply, err := http.ReadResponse(w.Reader, nil)
	testenv.Check(w.t, err)
	var body []byte
	if reply.StatusCode != http.StatusSwitchingProtocols && reply.Status != "200 Connection established" {
		body, err = io.ReadAll(reply.Body)
		testenv.Check(w.t, err)
	}
	return answer{reply, string(body), w.t}
}

// is wants a status, and text in the body.
func (a answer) is(status int, text string) answer {
	a.t.Helper()
	if a.StatusCode != status || !strings.Contains(a.body, text) {
		a.t.Errorf("want %d with %q, got %s: %s", status, text, a.Status, a.body)
	}
	return a
}

// logged waits for an entry whose verdict, method, host, path and status read as want.
func (r *rig) logged(want string) (found audit.Entry) {
	r.t.Helper()
	var got []string
	if !testenv.Eventually(func() bool {
		got = nil
		testenv.Check(r.t, (&auditlog.Reader{Path: r.logFile}).Read(func(e audit.Entry) error {
			if line := fmt.Sprint(e.Verdict, " ", e.Method, " ", e.Host, e.Path, " ", e.Status); !e.Open {
				if got = append(got, line); line == want {
					found = e
				}
			}
			return nil
		}))
		return slices.Contains(got, want)
	}) {
		r.t.Errorf("the log lacks %q: %q", want, got)
	}
	return found
}

// echo answers with the request's line.
func echo(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "[%s %s]", r.Method, r.RequestURI) }

// untouched is a server that must get no request.
func untouched(t *testing.T) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the server got %s %s", r.Method, r.RequestURI) }
}
