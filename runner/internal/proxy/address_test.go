package proxy

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/test/testenv"
)

var (
	privateAddresses = []string{"10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:c0a8:101::1"}
	specialAddresses = []string{
		"127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1", "::127.0.0.1", "169.254.169.254", "::ffff:a9fe:a9fe", "64:ff9b::a9fe:a9fe",
		"2002:7f00:1::", "fe80::1", "fd00:ec2::254", "100.100.100.200", "168.63.129.16", "224.0.0.1", "255.255.255.255", "93.184.215.99",
	}
)

func TestNamesAreJudgedByTheirAddresses(t *testing.T) {
	r := newRig(t, testenv.Serve(t, echo), rule(egress.Any), egress.Rule{Host: "corp.test", Ports: []uint16{443}, Private: true})
	for _, address := range slices.Concat(privateAddresses, specialAddresses) {
		r.set(func() { r.names["a.test"], r.names["corp.test"] = []string{address}, []string{address} })
		_, a := r.connect("a.test:443")
		a.is(http.StatusForbidden, "its address is")
		r.plain().ask("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n").is(http.StatusForbidden, "its address is")
		_, a = r.connect("corp.test:443")
		var want []string
		if slices.Contains(privateAddresses, address) {
			want = []string{netip.AddrPortFrom(netip.MustParseAddr(address).Unmap(), 443).String()}
		}
		if _, dialed := r.traffic(); !slices.Equal(dialed, want) || (a.StatusCode == http.StatusOK) != (want != nil) {
			t.Errorf("%s: dialled %v, and a private rule gave %s", address, dialed, a.Status)
		}
	}
}

func TestAddressesInEverySpelling(t *testing.T) {
	r := newRig(t, 0, rule(egress.Any))
	spellings := []string{"2130706433", "0x7f000001", "0177.0.0.1", "127.1", "0x7f.1", "127.0.0.1.", "0", "localhost", "LOCALHOST.", "a.localhost", "fe80::1%25eth0", "0:0:0:0:0:ffff:7f00:1"}
	for _, host := range slices.Concat(spellings, privateAddresses, specialAddresses) {
		_, a := r.connect(net.JoinHostPort(host, "443"))
		if lookups, dialed := r.traffic(); a.StatusCode/100 != 4 || lookups != nil || dialed != nil {
			t.Errorf("%s: %s, after looking up %v and dialling %v", host, a.Status, lookups, dialed)
		}
	}
}

func TestOnlyTheJudgedAddressIsDialled(t *testing.T) {
	r := newRig(t, testenv.Serve(t, echo), rule("a.test"))
	r.set(func() { r.names["a.test"] = []string{"127.0.0.1", public, "10.0.0.1"} })
	_, a := r.connect("A.Test.:443")
	a.is(http.StatusOK, "")
	if lookups, dialed := r.traffic(); !slices.Equal(lookups, []string{"a.test"}) || !slices.Equal(dialed, []string{public + ":443"}) {
		t.Errorf("looked up %v and dialled %v", lookups, dialed)
	}
}

func TestADeniedNameIsNeverLookedUp(t *testing.T) {
	r := newRig(t, 0, rule("*.a.test"), rule("b.test", "GET /public"))
	for _, authority := range []string{"a.test:443", "xa.test:443", "x.a.test.evil.test:443", "x.a.test:22", "x.a.test:65979", "b.test.:8443"} {
		if _, a := r.connect(authority); a.StatusCode != http.StatusForbidden {
			t.Errorf("%s: %s", authority, a.Status)
		}
	}
	r.send("b.test", "GET /other").is(http.StatusForbidden, "b.test:443")
	if ports := r.Lookup("data.evil.test"); ports != nil {
		t.Errorf("a denied name has the ports %v", ports)
	}
	if ports := r.Lookup("X.a.test."); !slices.Equal(ports, []uint16{80, 443}) {
		t.Errorf("an allowed name has the ports %v", ports)
	}
	if lookups, dialed := r.traffic(); lookups != nil || dialed != nil {
		t.Errorf("looked up %v and dialled %v", lookups, dialed)
	}
	r.logged("deny DNS data.evil.test 0")
}

func TestAClosedPortIsLoggedAndTheProxyGoesOn(t *testing.T) {
	r := newRig(t, 0, rule("a.test"), rule("api.test"))
	_, a := r.connect("a.test:443")
	a.is(http.StatusBadGateway, "connection refused")
	r.send("api.test", "GET /x").is(http.StatusBadGateway, "connection refused")
	r.logged("allow CONNECT a.test 502")
	r.logged("allow GET api.test/x 502")
	r.plain().ask("\x00garbage\r\n\r\n").is(http.StatusBadRequest, "")
	r.set(func() { r.server = testenv.ServeTLS(t, echo) })
	r.send("api.test", "GET /x").is(http.StatusOK, "[GET /x]")
}

func TestTheHostsOwnProxy(t *testing.T) {
	origin := testenv.ServeTLS(t, echo)
	var seen testenv.Buffer
	upstream := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&seen, r.Method, r.RequestURI, r.Header.Get("Proxy-Authorization") == "Basic "+base64.StdEncoding.EncodeToString([]byte("me:pass")))
		if r.Method != http.MethodConnect {
			echo(w, r)
			return
		}
		conn, _ := hijack(w)
		server, _ := net.Dial("tcp", fmt.Sprint("127.0.0.1:", origin))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		_ = channel.Splice(conn, server)
	})
	r := newRig(t, upstream, rule("*.test"))
	r.upstream = &url.URL{Scheme: "http", Host: "proxy.test:8080", User: url.UserPassword("me", "pass")}
	r.set(func() { r.names["unknown.test"], r.names["mixed.test"] = nil, []string{public, "10.0.0.1"} })
	r.send("tunnel.test", "GET /a").is(http.StatusOK, "[GET /a]")
	r.send("api.test", "GET /b").is(http.StatusOK, "[GET /b]")
	r.send("unknown.test", "GET /c").is(http.StatusOK, "[GET /c]")
	r.plain().ask("GET http://plain.test/d HTTP/1.1\r\nHost: plain.test\r\n\r\n").is(http.StatusOK, "")
	_, a := r.connect("mixed.test:443")
	a.is(http.StatusForbidden, "its address is private")
	if want := "CONNECT tunnel.test:443 true\nCONNECT api.test:443 true\nCONNECT unknown.test:443 true\nGET http://plain.test/d true\n"; seen.String() != want {
		t.Errorf("the upstream proxy saw:\n%s", &seen)
	}
	if _, dialed := r.traffic(); !slices.Equal(slices.Compact(dialed), []string{"proxy.test:8080"}) {
		t.Errorf("dialled %v", dialed)
	}
}
