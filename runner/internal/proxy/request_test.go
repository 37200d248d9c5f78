package proxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestThePathThatIsJudgedIsTheOneThatIsSent(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, echo), rule("a.test", "GET /public/**", "GET /@*"))
	for path, want := range map[string]string{
		"/public/../secret": "", "/public/%2e%2e/secret": "", "/public/.%2E/secret": "", "/public/..%2fsecret": "", "/public/%252e%252e/secret": "",
		`/public/..\secret`: "", "/public/..;/secret": "", "//public/a": "", "/publicity": "",
		"/secret/../public/./a?q=/../b": "/public/a?q=/../b", "/@scope%2fname": "/@scope%2fname", "/public/a%20b//c/": "/public/a%20b//c/",
	} {
		if a := r.send("a.test", "GET "+path); want == "" {
			a.is(http.StatusForbidden, "agentspec:")
		} else {
			a.is(http.StatusOK, "[GET "+want+"]")
		}
	}
}

func TestEveryWayInHasTheSameRules(t *testing.T) {
	r := newRig(t, testenv.Serve(t, untouched(t)), rule("a.test", "GET /**"))
	const denied = "no egress rule allows DELETE"
	r.send("a.test", "DELETE /tls").is(http.StatusForbidden, denied)
	for _, name := range []string{"X-HTTP-Method-Override", "X_HTTP_Method_Override", "x.http-method", "X_METHOD_OVERRIDE"} {
		r.send("a.test", "GET /override", name+": DELETE").is(http.StatusForbidden, denied)
	}
	r.plain().ask("DELETE http://a.test/plain HTTP/1.1\r\nHost: a.test\r\n\r\n").is(http.StatusForbidden, denied)
	r.plain().ask("DELETE https://a.test/absolute HTTP/1.1\r\nHost: a.test\r\n\r\n").is(http.StatusForbidden, denied)
	w, _ := r.connect("a.test.:80")
	w.ask("DELETE /tunnel HTTP/1.1\r\nHost: a.test\r\n\r\n").is(http.StatusForbidden, denied)
	for _, path := range []string{"tls", "plain", "absolute", "tunnel"} {
		r.logged("deny DELETE a.test/" + path + " 403")
	}
	w, _ = r.connect("a.test:80")
	if fmt.Fprint(w, "\x01raw bytes"); !ended(w) {
		t.Error("another protocol got an answer")
	}
	r.secure("a.test").ask("CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n").is(http.StatusForbidden, "not a request for a path")
	if _, dialed := r.traffic(); dialed != nil {
		t.Errorf("dialled %v", dialed)
	}
}

func ended(r io.Reader) bool {
	_, err := r.Read(make([]byte, 1))
	return err != nil
}

func TestTheNamesOfAConnectionMustAgree(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, untouched(t)), rule("*.test"))
	for _, request := range []string{"GET / HTTP/1.1\r\nHost: other.test", "GET / HTTP/1.1\r\nHost: api.test:80", "GET https://other.test/ HTTP/1.1\r\nHost: api.test"} {
		r.secure("api.test").ask(request+"\r\n\r\n").is(http.StatusForbidden, "names another host")
	}
	for _, host := range []string{"api.test", "tunnel.test"} {
		if _, err := r.handshake(host+":443", "other.test"); err == nil {
			t.Errorf("%s: a handshake for another name went through", host)
		}
		r.logged("deny CONNECT " + host + " 403")
	}
}

func TestATunnelsHandshakeNamesAHostThatIsAllowed(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, echo), rule(public), rule("a.test"), rule("narrow.test", "GET /"))
	for _, c := range []struct {
		authority, name string
		allowed         bool
	}{
		{public + ":443", "", true},
		{public + ":443", "a.test", true},
		{public + ":443", "other.test", false},
		{public + ":443", "narrow.test", false},
		{"a.test:443", "", false},
		{"a.test:80", "", true},
	} {
		w, _ := r.connect(c.authority)
		err := tls.Client(w, &tls.Config{ServerName: c.name, InsecureSkipVerify: true}).Handshake()
		if (err == nil) != c.allowed {
			t.Errorf("a handshake for %q with %s: %v", c.name, c.authority, err)
		}
	}
}

func TestNoRequestHidesInAnother(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/switch" {
			w.Header()["Connection"], w.Header()["Upgrade"] = []string{"Upgrade"}, []string{"h2c"}
			w.WriteHeader(http.StatusSwitchingProtocols)
			return
		}
		fmt.Fprintf(w, "upgrade=%q", r.Header.Get("Upgrade"))
	}), rule("a.test", "* /public", "GET /switch"))
	r.send("a.test", "POST /public", "Content-Length: 0", "Content-Length: 5").is(http.StatusBadRequest, "")
	if _, dialed := r.traffic(); dialed != nil {
		t.Errorf("two lengths dialled %v", dialed)
	}
	const h2c = " HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n"
	w := r.secure("a.test")
	w.ask("GET /public"+h2c).is(http.StatusOK, `upgrade=""`)
	w.ask("GET /switch"+h2c).is(http.StatusBadGateway, "other than WebSocket")
	w.ask("GET /secret HTTP/1.1\r\nHost: a.test\r\n\r\n").is(http.StatusForbidden, "GET /secret")
}

func TestWebSocket(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _ := hijack(w)
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: key\r\n\r\nhello\n")
		_, _ = io.Copy(conn, conn)
	}), rule("a.test", "GET /ws"))
	w := r.secure("a.test")
	if a := w.ask("GET /ws HTTP/1.1\r\nHost: a.test\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\nearly\n"); a.Header.Get("Sec-WebSocket-Accept") != "key" {
		t.Fatalf("%s %v", a.Status, a.Header)
	}
	fmt.Fprint(w, "late\n")
	for _, want := range []string{"hello\n", "early\n", "late\n"} {
		if got, err := w.ReadString('\n'); got != want {
			t.Fatalf("got %q (%v), want %q", got, err, want)
		}
	}
}

// Each side waits for the other's line, so anything that is held back ends in a time-out.
func TestBodiesStreamBothWays(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.Header().Set("Content-Type", "text/event-stream")
		for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
			fmt.Fprintf(w, "data: %d %s\n", r.ProtoMajor, lines.Text())
		}
	}), rule("api.test"))
	for _, version := range []int{1, 2} {
		body, upload := io.Pipe()
		reply, err := r.client(version == 2).Post("https://api.test/", "text/plain", body)
		testenv.Check(t, err)
		events := bufio.NewReader(reply.Body)
		for _, word := range []string{"one", "two"} {
			fmt.Fprintln(upload, word)
			if got, err := events.ReadString('\n'); got != fmt.Sprintf("data: %d %s\n", version, word) {
				t.Fatalf("HTTP/%d: got %q (%v)", version, got, err)
			}
		}
		upload.Close()
		reply.Body.Close()
	}
}

func TestRepliesArriveAsTheyWereSent(t *testing.T) {
	body := bytes.Repeat([]byte("\x1f\x8b<html>\x00"), 50_000)
	header := http.Header{"Content-Encoding": {"gzip"}, "Set-Cookie": {"a=1", "b=2"}, "Location": {"https://elsewhere.test/"}}
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept-Encoding") != "identity" || r.Header["X-Forwarded-For"] != nil {
			t.Errorf("the request gained headers: %v", r.Header)
		}
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		for name, values := range header {
			w.Header()[name] = values
		}
		w.WriteHeader(http.StatusTeapot)
		_, _ = w.Write(body)
		if r.URL.Path == "/cut" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}), rule("api.test"))
	for _, http2 := range []bool{false, true} {
		for _, path := range []string{"/whole", "/cut"} {
			reply, err := r.client(http2).Get("https://api.test" + path)
			testenv.Check(t, err)
			got, err := io.ReadAll(reply.Body)
			reply.Body.Close()
			if (err != nil) != (path == "/cut") || reply.StatusCode != http.StatusTeapot || !reflect.DeepEqual(reply.Header, header) ||
				err == nil && (!bytes.Equal(got, body) || reply.Trailer.Get("Grpc-Status") != "0") {
				t.Errorf("%s %s: %s, %v, %d bytes, %v, %v", reply.Proto, path, reply.Status, reply.Header, len(got), reply.Trailer, err)
			}
		}
	}
	if e := r.logged("allow GET api.test/whole 418"); e.Received < int64(len(body)) || e.Sent == 0 || e.Rule != `egress.hosts."api.test"` {
		t.Errorf("logged %+v", e)
	}
}

func TestUploadLimitOnOpenedConnections(t *testing.T) {
	var received atomic.Int64
	limited := rule("a.test", "POST /**")
	limited.MaxUpload = 100_000
	r := newRig(t, testenv.ServeTLS(t, func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
	}), limited)
	post := func(body io.Reader) int {
		reply, err := r.client(true).Post("https://a.test/", "text/plain", body)
		testenv.Check(t, err)
		reply.Body.Close()
		return reply.StatusCode
	}
	part := strings.Repeat("x", 60_000)
	got := []int{post(strings.NewReader(part)), post(strings.NewReader(part)), post(io.MultiReader(strings.NewReader(part)))}
	if got[0] != http.StatusOK || got[1] != http.StatusForbidden || got[2] != http.StatusForbidden || received.Load() > limited.MaxUpload {
		t.Errorf("got %v, and the server %d bytes", got, received.Load())
	}
}

func TestCertificatesSuitStrictClients(t *testing.T) {
	r := newRig(t, 0, rule("api.test"))
	conn, err := r.handshake("api.test:443", "api.test")
	testenv.Check(t, err)
	if chain := conn.ConnectionState().VerifiedChains[0]; len(chain[0].AuthorityKeyId) == 0 || !bytes.Equal(chain[0].AuthorityKeyId, chain[1].SubjectKeyId) {
		t.Error("the certificate does not name its authority's key")
	}
}

func TestARecordBeforeTheHandshakeHidesNoName(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, untouched(t)), rule("a.test"))
	w, _ := r.connect("a.test:443")
	fmt.Fprint(w, "\x15\x03\x01\x00\x02\x01\x5a")
	config := r.tlsConfig()
	if config.ServerName = "other.test"; tls.Client(w, config).Handshake() == nil {
		t.Error("a handshake for another name went through")
	}
}
