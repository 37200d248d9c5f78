package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestDeniedRequestsCountTowardsTheLimit(t *testing.T) {
	r := newRig(t, 0, rule("a.test", "GET /public"))
	w := r.secure("a.test")
	for len(r.requests) < maxRequests {
		r.requests <- struct{}{}
	}
	if fmt.Fprint(w, "GET /denied HTTP/1.1\r\nHost: a.test\r\n\r\n"); !ended(w) {
		t.Error("a request past the limit was answered")
	}
}

func TestADialEndsWithItsRequest(t *testing.T) {
	r := newRig(t, 0, rule("api.test"))
	ctx, cancel := context.WithCancel(t.Context())
	cause := make(chan error)
	r.Network.Dial = func(dial context.Context, _ string) (net.Conn, error) {
		cancel()
		<-dial.Done()
		cause <- dial.Err()
		return nil, dial.Err()
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.test/", nil)
	if _, err := r.client(true).Do(request); err == nil || !errors.Is(<-cause, context.Canceled) {
		t.Error("the dial ran on until its own time-out")
	}
}

func TestUnreadRepliesDoNotStallOthers(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 8<<20)) }), rule("api.test"))
	client := r.client(true)
	for i := range 5 {
		reply, err := client.Get("https://api.test/")
		testenv.Check(t, err)
		defer reply.Body.Close()
		if i == 4 {
			_, err = io.Copy(io.Discard, reply.Body)
			testenv.Check(t, err)
		}
	}
}

func TestWhatCannotBeLoggedIsDenied(t *testing.T) {
	r := newRig(t, testenv.Serve(t, untouched(t)), rule("a.test"))
	testenv.Check(t, os.Mkdir(r.logFile, 0o700))
	r.Lookup("denied.test")
	_, a := r.connect("a.test:443")
	a.is(http.StatusForbidden, "could not be logged")
}

func TestAProxyVariableThatDoesNotParseIsNoHostName(t *testing.T) {
	r := newRig(t, 0, rule("a.test"))
	r.Network.Upstream = upstreamOf(&httpproxy.Config{HTTPSProxy: "http://me:pass#word@proxy.test:8080"})
	_, a := r.connect("a.test:443")
	a.is(http.StatusBadGateway, "percent-encoded")
}

func TestAnUpstreamProxyIsToldTheJudgedPort(t *testing.T) {
	r := newRig(t, testenv.Serve(t, echo), rule("api.test"))
	r.upstream = &url.URL{Scheme: "http", Host: "proxy.test:8080"}
	w, _ := r.connect("api.test:443")
	w.ask("GET /x HTTP/1.1\r\nHost: api.test\r\n\r\n").is(http.StatusOK, "http://api.test:443/x")
}

func TestADenialIsLoggedBeforeItIsTold(t *testing.T) {
	for _, request := range []string{"GET http://denied.test/", "CONNECT denied.test:443"} {
		r := newRig(t, 0)
		ours, theirs := net.Pipe() // which holds the proxy in its write until all of the reply is read
		go r.ServeProxy(theirs)
		fmt.Fprintf(ours, "%s HTTP/1.1\r\nHost: denied.test\r\n\r\n", request)
		_, err := ours.Read(make([]byte, 1))
		testenv.Check(t, err)
		if log, _ := os.ReadFile(r.logFile); !strings.Contains(string(log), `"deny"`) {
			t.Errorf("%s: the log holds %q", request, log)
		}
		ours.Close()
	}
}
