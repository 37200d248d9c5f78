package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/test/testenv"
)

// redirectRig has a server that sends a request on to the rest of its path after /to/, and otherwise says what it got.
func redirectRig(t *testing.T, preset string) *rig {
	server := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if _, to, found := strings.Cut(r.RequestURI, "/to/"); found {
			w.Header().Set("Location", strings.Replace("https://"+to, "https://plain/", "http://", 1))
			w.WriteHeader(http.StatusFound)
		}
		fmt.Fprintf(w, "[%s %s%s] %v", r.Method, r.Host, r.RequestURI, r.Header)
	})
	mirror := rule("mirror.test", "GET /**", "HEAD /**", "POST /**")
	mirror.Preset = preset
	return newRig(t, server, mirror)
}

func (r *rig) isShut(host string) {
	r.t.Helper()
	_, reply := r.connect(host + ":443")
	reply.is(http.StatusForbidden, "")
	if ports := r.Lookup(host); ports != nil {
		r.t.Errorf("%s resolves, for %v", host, ports)
	}
}

func TestARedirectAllowsThatOneDownload(t *testing.T) {
	r := redirectRig(t, "go")
	r.isShut("store.test")
	r.send("mirror.test", "GET /to/store.test/a~b.zip?sig=x%2Fy").is(http.StatusFound, "")
	if ports := r.Lookup("store.test"); !slices.Equal(ports, []uint16{443}) {
		t.Errorf("the name resolves for %v", ports)
	}
	for _, other := range []string{"GET /other", "GET /a~b.zip", "GET /a~b.zip?sig=x%2Fy&data=1", "PUT /a~b.zip?sig=x%2Fy"} {
		r.send("store.test", other).is(http.StatusForbidden, "")
	}
	r.secure("store.test").ask("GET /a~b.zip?sig=x%2Fy HTTP/1.1\r\nHost: store.test\r\nContent-Length: 4\r\n\r\ndata").is(http.StatusForbidden, "")
	conn := r.secure("store.test")
	const download = "GET /a%7Eb.zip?sig=x%2fy HTTP/1.1\r\nHost: elsewhere.test\r\nX-Data: secret\r\nRange: bytes=5-\r\n\r\n"
	conn.ask(download).is(http.StatusOK, "[GET store.test/a~b.zip?sig=x%2Fy] map[Range:[bytes=5-] User-Agent:[agentspec]]")
	conn.ask(download).is(http.StatusForbidden, "")
	r.isShut("store.test")
	if e := r.logged("allow GET store.test/a%7Eb.zip 200"); e.Rule != `a redirect of egress.presets "go"` {
		t.Errorf("logged %+v", e)
	}
}

func TestAChainOfRedirectsIsFollowedToItsBound(t *testing.T) {
	r := redirectRig(t, "maven")
	path := strings.Repeat("/to/store.test", maxRedirectChain+1) + "/end"
	r.send("mirror.test", "GET "+path).is(http.StatusFound, "")
	for range maxRedirectChain {
		path = strings.TrimPrefix(path, "/to/store.test")
		r.send("store.test", "GET "+path).is(http.StatusFound, "")
	}
	r.isShut("store.test")
}

func TestRedirectsThatAllowNothing(t *testing.T) {
	for _, preset := range []string{"", "github", egress.AgentPreset + "claude", egress.CloudPreset + "aws"} {
		if (egress.Rule{Preset: preset}).FollowsRedirects() {
			t.Errorf("a rule of %q follows redirects", preset)
		}
	}
	own := redirectRig(t, "")
	own.send("mirror.test", "GET /to/store.test/a").is(http.StatusFound, "")
	own.isShut("store.test")

	r := redirectRig(t, "npm")
	r.DeniedHosts = []egress.Pattern{"*.forbidden.test"}
	r.send("mirror.test", "GET /to/a.forbidden.test/a").is(http.StatusFound, "")
	r.isShut("a.forbidden.test")
	for _, request := range []string{"POST /to/store.test/a", "GET /to/plain/store.test/a", "GET /to/me:word@store.test/a"} {
		r.send("mirror.test", request).is(http.StatusFound, "")
		r.isShut("store.test")
	}
	r.set(func() { r.names["inner.test"] = []string{"10.0.0.1"} })
	r.send("mirror.test", "GET /to/inner.test/a").is(http.StatusFound, "")
	r.traffic()
	r.send("inner.test", "GET /a").is(http.StatusForbidden, "its address is private")
	if _, dialed := r.traffic(); len(dialed) > 0 {
		t.Errorf("it dialled %v", dialed)
	}
}
