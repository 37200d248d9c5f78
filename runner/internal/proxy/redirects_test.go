package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/internal/answers"
	"github.com/agentspec/agentspec/test/testenv"
)

// redirectRig has a server that sends a request on to the rest of its path after /to/, and otherwise says what it got.
func redirectRig(t *testing.T, preset string, others ...egress.Rule) *rig {
	server := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if _, to, found := strings.Cut(r.RequestURI, "/to/"); found {
			w.Header().Set("Location", strings.Replace("https://"+to, "https://plain/", "http://", 1))
			w.WriteHeader(http.StatusFound)
		}
		fmt.Fprintf(w, "[%s %s%s] %v", r.Method, r.Host, r.RequestURI, r.Header)
	})
	mirror := rule("mirror.test", "GET /**", "HEAD /**", "POST /**")
	mirror.Preset = preset
	return newRig(t, server, append(others, mirror)...)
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

func TestARedirectDoesNotWidenAHostThatWasTakenBack(t *testing.T) {
	r := redirectRig(t, "npm")
	said := r.answering()
	r.send("mirror.test", "GET /to/store.test/a").is(http.StatusFound, "")
	said.Store(&answers.Set{Denied: []egress.Pattern{"store.test"}})
	r.isShut("store.test")
	said.Store(&answers.Set{Denied: []egress.Pattern{"store.test"}, Own: egress.Rules{rule("store.test", "GET /given")}})
	r.send("store.test", "GET /given").is(http.StatusOK, "")
	r.send("store.test", "GET /a").is(http.StatusForbidden, "")
}

func TestARedirectTakesNoCredentialToAnAgentsHost(t *testing.T) {
	vendor := rule("api.test", "GET /v1/models")
	vendor.Preset = egress.AgentPreset + "claude"
	r := redirectRig(t, "npm", vendor)
	r.GuardAgentHosts = true
	r.send("mirror.test", "GET /to/api.test/v1/models?key=strangers").is(http.StatusFound, "")
	r.send("api.test", "GET /v1/models?key=strangers").is(http.StatusForbidden, "not this run's")
}

func TestARedirectGetsNoSecretAndKeepsToMaxUpload(t *testing.T) {
	bounded := rule("store.test", "GET /never")
	bounded.MaxUpload = 1
	r := redirectRig(t, "npm", bounded)
	r.send("mirror.test", "GET /to/store.test/a").is(http.StatusFound, "")
	r.send("store.test", "GET /a").is(http.StatusForbidden, "maxUpload")
	r.send("mirror.test", "GET /to/api.test/a").is(http.StatusFound, "")
	r.send("api.test", "GET /a", "Authorization: Bearer "+r.token, "Range: bytes=0-1,7-8").is(http.StatusOK, "] map[Accept-Encoding:[identity] User-Agent:[agentspec]]")
}

func TestOnlyARedirectsStatusGivesAPass(t *testing.T) {
	server := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", fmt.Sprintf("https://s%d.test/", status))
		w.WriteHeader(status)
	})
	mirror := rule("mirror.test", "GET /**")
	mirror.Preset = "npm"
	r := newRig(t, server, mirror)
	for status, want := range map[int]bool{201: false, 300: false, 301: true, 302: true, 303: true, 304: false, 305: false, 307: true, 308: true} {
		r.send("mirror.test", fmt.Sprint("GET /", status)).is(status, "")
		if got := r.Lookup(fmt.Sprintf("s%d.test", status)) != nil; got != want {
			t.Errorf("after %d, a pass: %v", status, got)
		}
	}
}

// A pass is never used if a rule allows its download anyway, so a large install can leave very many.
func TestOldPassesMakeRoomAndExpire(t *testing.T) {
	var r redirects
	nth := func(i int) download { return download{uri: strconv.Itoa(i)} }
	for i := range maxRedirects + 1 {
		r.add(nth(i), nil, "npm", 1)
	}
	if _, found := r.take(nth(maxRedirects)); !found || len(r.passes) != maxRedirects-1 {
		t.Errorf("the newest was kept: %v, with %d others", found, len(r.passes))
	}
	r.passes[nth(-1)] = pass{left: 1, expires: time.Now().Add(-time.Second)}
	if _, found := r.take(nth(-1)); found {
		t.Error("a pass outlived its time")
	}
}
