package proxy

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/runner/internal/published"
	"github.com/agentspec/agentspec/test/testenv"
)

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

// spell answers with the credentials that it got, in hexadecimal, which is not masked.
func spell(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "[%x]", r.Header.Get("Authorization")+r.Header.Get("X-Api-Key")+r.URL.RawQuery)
}

func (a answer) got(text string) {
	a.t.Helper()
	a.is(http.StatusOK, fmt.Sprintf("[%x]", text))
}

func TestOnlyThePlaceholderIsSwapped(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, spell), rule("api.test", "GET /allowed"), rule("other.test", "GET /**"))
	get := func(header string) answer { return r.send("api.test", "GET /allowed", header) }
	get("Authorization: Bearer " + r.token).got("Bearer " + value)
	get("x-api-key: " + r.token).got(value)
	get("Authorization: " + basic("git:"+r.token)).got(basic("git:" + value))
	get("Authorization: " + basic(r.token+":")).got(basic(value + ":"))
	get("Authorization: Bearer issued-by-the-service").got("Bearer issued-by-the-service")
	get("Authorization: " + basic("a:b")).got(basic("a:b"))
	r.send("api.test", "GET /allowed?"+r.token).got(r.token)
	r.send("other.test", "GET /", "X-Api-Key: "+r.token).got(r.token)

	w, err := r.handshake("API.test.:443", "api.test")
	testenv.Check(t, err)
	newWire(t, w).ask("GET /allowed HTTP/1.1\r\nHost: api.test.\r\nX-Api-Key: " + r.token + "\r\n\r\n").got(value)

	r.traffic()
	r.send("api.test", "GET /denied", "X-Api-Key: "+r.token).is(http.StatusForbidden, "GET /denied")
	if _, dialed := r.traffic(); dialed != nil {
		t.Errorf("a denied request dialled %v", dialed)
	}
}

func TestPlainHTTPCarriesASecretOnlyToLoopback(t *testing.T) {
	for address, allowed := range map[netip.Addr]bool{{}: false, netip.MustParseAddr("10.0.0.1"): false, netip.MustParseAddr("127.0.0.1"): true} {
		r := newRig(t, testenv.Serve(t, spell), egress.Rule{Host: "api.test", Ports: []uint16{80}, Address: address})
		if a := r.plain().ask("GET http://api.test/ HTTP/1.1\r\nHost: api.test\r\nX-Api-Key: " + r.token + "\r\n\r\n"); allowed {
			a.got(value)
		} else {
			a.is(http.StatusForbidden, "not sent over plain HTTP")
		}
	}
}

func TestASecretThatNeedsTLSIsNotSentInClearEvenToLoopback(t *testing.T) {
	loopback := rule("api.test")
	loopback.Address = netip.MustParseAddr("127.0.0.1")
	r := newRig(t, testenv.Serve(t, untouched(t)), loopback)
	r.Vault.RequireTLS("TOKEN")
	rest := " HTTP/1.1\r\nHost: api.test\r\nAuthorization: " + basic("me:"+r.token) + "\r\n\r\n"
	r.plain().ask("GET http://api.test/"+rest).is(http.StatusForbidden, "only over verified TLS")
	w, _ := r.connect("api.test:443")
	w.ask("GET /"+rest).is(http.StatusForbidden, "only over verified TLS")

	r.set(func() { r.server = testenv.ServeTLS(t, spell) })
	r.send("api.test", "GET /", "X-Api-Key: "+r.token).got(value)
}

func TestNoSecretGoesToAPublishedPort(t *testing.T) {
	server := testenv.Serve(t, spell)
	// The last is the rig's own address. All of them are only given to the rig's dialer.
	for _, address := range []string{"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::", "93.184.215.99"} {
		r := newRig(t, server, egress.Rule{Host: "api.test", Ports: []uint16{uint16(server)}, Address: netip.MustParseAddr(address)})
		w := r.plain()
		get := func(scheme, key string) answer {
			return w.ask(fmt.Sprintf("GET %s://api.test:%d/ HTTP/1.1\r\nHost: api.test\r\nX-Api-Key: %s\r\n\r\n", scheme, server, key))
		}

		// The port is published while the proxy connects, which is the latest that another run could do so.
		var mark io.Closer
		r.Network.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			if mark == nil {
				var err error
				mark, err = published.Claim(uint16(server))
				testenv.Check(t, err)
			}
			return r.record(ctx, address)
		}
		get("https", r.token).is(http.StatusForbidden, "leads into a sandbox")
		get("http", "no secret").got("no secret") // and its connection stays open
		if netip.MustParseAddr(address).IsLoopback() {
			get("http", r.token).is(http.StatusForbidden, "leads into a sandbox")
			mark.Close()
			get("http", r.token).got(value)
		}
		mark.Close()
	}
}

func TestAPlaceholderIsNotSwappedWhereServersRepeatIt(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "[%x]", r.UserAgent()+r.Referer()+r.Header.Get("X-Acme-Key"))
	}), rule("api.test"))
	r.send("api.test", "GET /", "user-agent: "+r.token, "Referer: "+r.token, "X-Acme-Key: "+r.token).got(r.token + r.token + value)
}

func TestAServerThatIsNotTrustedGetsNothing(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, untouched(t)), rule("api.test"))
	r.Network.Roots = HostNetwork().Roots
	r.send("api.test", "GET /", "X-Api-Key: "+r.token).is(http.StatusBadGateway, "certificate")
}

func TestASecretThatCannotBeReadStopsTheRequest(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	testenv.WriteFile(t, file, value)
	r := newRigWith(t, testenv.ServeTLS(t, untouched(t)), plan.SecretSource{File: file, Refresh: 1e-9}, rule("api.test"))
	testenv.Check(t, os.Remove(file))
	r.send("api.test", "GET /", "X-Api-Key: "+r.token).is(http.StatusBadGateway, "cannot read the secret TOKEN")
}

func TestEchoesAreMasked(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Api-Key")
		w.Header().Set("X-Echo", key)
		w.Header().Set("X-Lower", strings.ToLower(key))
		w.Header().Set("Location", "/?key="+url.QueryEscape(key))
		for _, c := range "key=" + key + ";" {
			fmt.Fprint(w, string(c))
			_ = http.NewResponseController(w).Flush()
		}
		w.Header().Set(http.TrailerPrefix+"X-Late", key)
	}), rule("api.test"))
	stars := strings.Repeat("*", len(value))
	a := r.send("api.test", "GET /", "X-Api-Key: "+r.token).is(http.StatusOK, "key="+stars+";")
	if a.Header.Get("X-Echo") != stars || a.Header.Get("X-Lower") != stars ||
		a.Trailer.Get("X-Late") != stars || strings.Trim(a.Header.Get("Location"), "*") != "/?key=" {
		t.Errorf("%v %v", a.Header, a.Trailer)
	}
	if e := r.logged("allow GET api.test/ 200"); fmt.Sprint(e.Secrets) != "[TOKEN]" {
		t.Errorf("logged %+v", e)
	}
}

func TestNoFormatVerbPrintsAValue(t *testing.T) {
	r := newRig(t, 0)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		if out := fmt.Sprintf(strings.Repeat(verb, 3), r.Config, r.Vault, r.Vault.Needles()); strings.Contains(out, value) || strings.Contains(out, fmt.Sprintf("%x", value)) {
			t.Errorf("%s prints %s", verb, out)
		}
	}
}

func TestAServerMaySpeakFirstOnABrokeredHost(t *testing.T) {
	r := newRig(t, testenv.ServeTCP(t, func(conn *net.TCPConn) {
		fmt.Fprintln(conn, "greeting")
		_, _ = io.Copy(conn, conn)
	}), rule("api.test"))
	w, _ := r.connect("api.test:80")
	for range 2 {
		if line, err := w.ReadString('\n'); line != "greeting\n" {
			t.Fatalf("got %q: %v", line, err)
		}
		fmt.Fprintln(w, "greeting")
	}

	// A client that is merely slow is still brokered.
	r = newRig(t, testenv.ServeTLS(t, spell), rule("api.test"))
	w, _ = r.connect("api.test:80")
	testenv.Eventually(func() bool { _, dialed := r.traffic(); return dialed != nil })
	config := r.tlsConfig()
	config.ServerName = "api.test"
	newWire(t, tls.Client(w, config)).ask("GET / HTTP/1.1\r\nHost: api.test\r\nX-Api-Key: " + r.token + "\r\n\r\n").got(value)
}

func TestAnUpgradedConnectionWithoutFramesIsMasked(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _ := hijack(w)
		defer conn.Close()
		key := r.Header.Get("X-Api-Key")
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n%s%s %s %s\n",
			r.Header.Get("Accept-Encoding"), r.Header.Get("Sec-Websocket-Extensions"), key, url.PathEscape(key))
	}), rule("api.test"))
	w := r.secure("api.test")
	w.ask("GET / HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nAccept-Encoding: gzip\r\n" +
		"Sec-WebSocket-Extensions: permessage-deflate\r\nX-Api-Key: " + r.token + "\r\n\r\n")
	if line, _ := w.ReadString('\n'); strings.Trim(line, "* \n") != "identity" {
		t.Errorf("got %q", line)
	}
}
