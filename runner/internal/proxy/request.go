package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/audit"
)

const (
	halfClosePatience = time.Minute

	maxTransports = 4  // of one client
	fastRequests  = 32 // how many at once get a large HTTP/2 window, which a stalled client would fill
)

// splitAuthority reads "host" or "host:port". A port that is no port is 0, which no rule allows.
func splitAuthority(authority string, fallback uint16) (string, uint16) {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		return authority, fallback
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return host, 0
	}
	return host, uint16(n)
}

// schemePort returns the port of an http or https URL that names none.
func schemePort(u *url.URL) uint16 {
	if u.Scheme == "https" {
		return egress.HTTPSPort
	}
	return 80
}

// rawPath returns the path as the client wrote it. net/url would spell some anew.
func rawPath(r *http.Request) string {
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if _, rest, ok := strings.Cut(path, "://"); ok && r.URL.IsAbs() {
		_, path, _ = strings.Cut(rest, "/")
		return "/" + path
	}
	return path
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	select {
	case p.requests <- struct{}{}:
		defer func() { <-p.requests }()
	default:
		panic(http.ErrAbortHandler) // any answer could wait for ever on a client that does not read
	}
	c := r.Context().Value(clientKey{}).(*client)
	if p.isReport(c, r) {
		p.Reports.ServeHTTP(w, r)
		return
	}
	if c.host == "" && r.Method == http.MethodConnect {
		if conn, err := hijack(w); err == nil {
			host, port := splitAuthority(r.Host, egress.HTTPSPort)
			go p.connect(conn, audit.Connect, host, port)
		}
		return
	}
	if c.host == "" && r.URL.Scheme != "http" && r.URL.Scheme != "https" {
		http.Error(w, "agentspec: this is the sandbox's HTTP proxy", http.StatusBadRequest)
		return
	}
	secure, host, port := r.TLS != nil, string(c.host), c.port
	if c.host == "" {
		secure = r.URL.Scheme == "https"
		host, port = splitAuthority(r.URL.Host, schemePort(r.URL))
	}
	x := p.begin(r.Method, host, port)
	defer x.end()
	x.secure = secure
	x.note(func(e *audit.Entry) { e.Path = rawPath(r) })
	forward := p.forward
	if _, isPeer := p.peer(host); isPeer {
		forward = p.forwardToPeer
	} else if server := x.ownServer(); server != nil {
		defer server.Close()
		forward = func(w http.ResponseWriter, r *http.Request, _ *client, _ *exchange, _ bool) error {
			return relayWithin(w, r, func() (net.Conn, error) { return server, nil })
		}
	}
	if err := forward(w, r, c, x, secure); err != nil && !x.answerSpent(w, r, err) {
		status, message := x.refuse(err)
		contentType, message := errorBody(r, message)
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", strconv.Itoa(len(message)))
		w.WriteHeader(status)
		_, _ = flushing{w}.Write([]byte(message)) // while the request still counts
	}
}

// hijack takes a connection from the server, with what the client has sent ahead.
func hijack(w http.ResponseWriter) (*client, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	return &client{Conn: conn, unread: append([]byte(nil), early...)}, conn.SetDeadline(time.Time{})
}

// judge returns the path to send, or why the request is denied.
func (x *exchange) judge(r *http.Request) (string, *refusal) {
	if refused := x.judgeHost(); refused != nil {
		return "", refused
	}
	named, port := splitAuthority(r.Host, x.port)
	if host, _ := egress.ParseHost(named); host != x.host || port != x.port {
		return "", &refusal{rule: x.rules[0].Name(), reason: fmt.Sprintf("its Host header names another host, %.100q", r.Host)}
	}
	if r.Method == http.MethodConnect || !strings.HasPrefix(rawPath(r), "/") {
		return "", &refusal{rule: x.rules[0].Name(), reason: "it is not a request for a path"}
	}
	removeConnectionOptions(r.Header)
	if refused := x.keepRulesFor(r); refused != nil {
		return "", refused
	}
	path, refused := x.judgeRequestAndLogin(r)
	if refused != nil {
		return "", refused
	}
	if refused := x.judgeSigning(r, path); refused != nil {
		return "", refused
	}
	if refused := x.judgeCredentials(r); refused != nil {
		return "", refused
	}
	return path, x.p.uploads.check(x.p.limitsFor(x.host), max(1, r.ContentLength))
}

// forward judges a request and passes it on. It returns an error only if nothing has been written to w.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, c *client, x *exchange, secure bool) error {
	if answered, err := x.serveItself(w, r, c); answered {
		return err
	}
	var path string
	refused := x.orHold(func() (refused *refusal) {
		if path, refused = x.judge(r); refused == nil {
			return nil
		}
		var followed bool
		if path, followed = x.followRedirect(r); followed {
			return nil
		}
		return refused
	})
	if refused != nil {
		return refused
	}

	x.watchPlaceholders(r)
	d := x.destination()
	d.plain = !secure
	d.http2 = r.ProtoMajor == 2
	if d.http2 {
		select {
		case p.fast <- struct{}{}:
			d.fast = true
			defer func() { <-p.fast }()
		default:
		}
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	ctx = context.WithValue(ctx, requestKey{}, ctx)
	// In HTTP/1, a client that has merely finished sending looks the same as one that has left.
	patience := time.Duration(2-r.ProtoMajor) * halfClosePatience
	defer context.AfterFunc(r.Context(), func() { time.AfterFunc(patience, cancel) })()
	out, err := x.outgoing(ctx, r, d, path)
	if err != nil {
		return err
	}
	call, err := x.beginCall(ctx, out)
	if err != nil {
		return err
	}
	if call != nil {
		defer call.End()
	}
	d.secret, err = x.injectSecrets(out.Header, d)
	if err != nil {
		return err
	}
	var asked *byteRange
	// A host may repeat a secret that an earlier request brought, so this is done for every request.
	if needles := p.Vault.NeedlesOf(x.host); len(needles) > 0 {
		refuseCompression(out.Header)
		asked = widenRange(out.Header, needles.Window())
	}

	if x.signing != nil {
		d.secret = true
		if err := x.sign(out, d); err != nil {
			return err
		}
	}

	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	reply, err := p.transport(c, d).RoundTrip(out)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	x.noteRedirect(out, reply)
	if call != nil {
		call.Watch(reply)
	}
	if _, guarded := x.agentRule(); guarded {
		reply.Header.Del("Set-Cookie") // a client would send it back, and be denied
	}
	err = x.relay(w, out, reply, asked)
	if errors.Is(err, errCut) {
		if !r.ProtoAtLeast(1, 1) { // Its replies have no chunks, so an orderly close would be the end of one.
			channel.Reset(c)
		}
		panic(http.ErrAbortHandler) // so that the client does not take a cut reply for a whole one
	}
	return err
}

// injectSecrets swaps the placeholders in a request's header for their values, and reports whether there were any.
func (x *exchange) injectSecrets(header http.Header, d destination) (bool, error) {
	names, err := x.p.Vault.Inject(x.p.ctx, x.host, header, d.transport())
	x.note(func(e *audit.Entry) { e.Secrets = names })
	return len(names) > 0, d.refuseTransport(err)
}

func (d destination) transport() secret.Transport {
	switch {
	case !d.plain:
		return secret.VerifiedTLS
	case d.route.Address.IsLoopback():
		return secret.PlainLoopback
	}
	return secret.PlainText
}

// refuseTransport makes a denial of a [secret.TransportError], and returns any other error as it is.
func (d destination) refuseTransport(err error) error {
	if _, denied := errors.AsType[*secret.TransportError](err); denied {
		return &refusal{rule: d.rule, reason: err.Error()}
	}
	return err
}

// refuseCompression asks for a reply that the proxy can read.
func refuseCompression(h http.Header) {
	h.Set("Accept-Encoding", "identity")
	h.Del("Sec-Websocket-Extensions")
	h.Del("Grpc-Accept-Encoding")
}

// hopByHop are the headers that belong to one connection. See RFC 9110, section 7.6.1.
var hopByHop = []string{"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Transfer-Encoding", "Upgrade"}

// removeConnectionOptions removes the further headers that Connection names. They are not sent, so no judgement may rest on one.
func removeConnectionOptions(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); !slices.Contains(hopByHop, name) {
				h.Del(name)
			}
		}
	}
}

func removeHopByHop(h http.Header) {
	removeConnectionOptions(h)
	for _, name := range hopByHop {
		h.Del(name)
	}
}

func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") && strings.EqualFold(h.Get("Upgrade"), "websocket")
}

func (x *exchange) outgoing(ctx context.Context, r *http.Request, d destination, path string) (*http.Request, error) {
	decoded, err := url.PathUnescape(path)
	if err != nil {
		return nil, err
	}
	out := (&http.Request{
		Method: r.Method, Host: r.Host, Header: r.Header.Clone(), ContentLength: r.ContentLength, Trailer: r.Trailer,
		URL: &url.URL{Scheme: "https", Host: d.authority(), Path: decoded, RawPath: path, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery},
	}).WithContext(ctx)
	if d.plain {
		out.URL.Scheme = "http"
		if d.port != 80 {
			out.Host = d.authority() // an upstream proxy goes by this, and would take port 80
		}
	}
	// Any upgrade but to WebSocket is dropped: h2c would carry further requests unjudged.
	removeHopByHop(out.Header)
	if isWebSocket(r.Header) {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or net/http adds its own
	}
	if r.ContentLength != 0 {
		out.Body = io.NopCloser(io.TeeReader(r.Body, tally{&x.sent}))
	}
	x.sent.Add(int64(len(r.Method)+len(r.RequestURI)) + headerSize(out.Header))
	return out, nil
}

func headerSize(h http.Header) (size int64) {
	for name, values := range h {
		for _, v := range values {
			size += int64(len(name) + len(v) + len(": \r\n"))
		}
	}
	return size
}

// requestKey holds a request's own context. net/http would let a dial outlive its request.
type requestKey struct{}

// transport returns the client's own for d. It speaks HTTP/2 only if the client does.
func (p *Proxy) transport(c *client, d destination) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.transports[d]; t != nil {
		return t
	}
	if c.transports == nil || len(c.transports) >= maxTransports {
		c.dropTransports()
		c.transports = map[destination]*http.Transport{}
	}
	window := 64 << 10
	if d.fast {
		window = 1 << 20
	}
	t := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return p.dial(ctx.Value(requestKey{}).(context.Context), d)
		},
		ForceAttemptHTTP2:      d.http2,
		DisableCompression:     true,
		TLSHandshakeTimeout:    dialTimeout,
		ExpectContinueTimeout:  time.Second,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 256 << 10,
		HTTP2:                  &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 1 << 30, MaxReceiveBufferPerStream: window},
	}
	via, _ := p.Network.upstream(d) // dial reports the error
	if d.plain {
		t.Proxy = http.ProxyURL(via)
	}
	if !d.plain || via != nil {
		t.TLSClientConfig = &tls.Config{RootCAs: p.Network.Roots()}
	}
	c.transports[d] = t
	return t
}
