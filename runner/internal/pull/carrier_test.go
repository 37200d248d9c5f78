package pull

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

// A lure has the registry at one host send a pull to another origin.
type lure func(registry, origin string) func(http.ResponseWriter, *http.Request) bool

func redirecting(part string) lure {
	return func(registry, origin string) func(http.ResponseWriter, *http.Request) bool {
		return func(reply http.ResponseWriter, r *http.Request) bool {
			if r.Host != registry || !strings.Contains(r.URL.Path, part) {
				return false
			}
			http.Redirect(reply, r, origin+r.URL.Path, http.StatusTemporaryRedirect)
			return true
		}
	}
}

func askingForAToken(_, origin string) func(http.ResponseWriter, *http.Request) bool {
	return func(reply http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/token":
			fmt.Fprint(reply, `{"token": "ticket"}`)
		case r.Header.Get("Authorization") != "Bearer ticket":
			reply.Header().Set("Www-Authenticate", fmt.Sprintf(`Bearer realm="%s/token"`, origin))
			reply.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	}
}

func TestWhereARegistryCanLeadAPull(t *testing.T) {
	cases := []struct {
		registry, origin, address string
		allowed                   bool
	}{
		{"hub.test", "https://cdn.test", "11.0.0.2:443", true},
		{"hub.test", "https://office.test", "10.0.0.1:443", false},
		{"office.test", "https://office.test:8443", "10.0.0.1:8443", true},
		{"hub.test", "http://cdn.test", "11.0.0.2:80", false},
		{"hub.test", "http://11.0.0.2", "11.0.0.2:80", false},
		{"hub.test", "http://hub.test", "11.0.0.1:80", false},
		{"office.test", "http://office.test", "10.0.0.1:80", false},
		{"hub.test", "https://denied.test", "11.0.0.4:443", false},
		{"hub.test", "https://DENIED.test.:8443", "11.0.0.4:8443", false},
		{"hub.test", "https://a.paste.test", "11.0.0.5:443", false},
		{"hub.test", "https://intranet.test", "10.0.0.2:443", false},
		{"office.test", "https://intranet.test", "10.0.0.2:443", false},
		{"hub.test", "https://10.0.0.2", "10.0.0.2:443", false},
		{"hub.test", "https://[::ffff:10.0.0.2]", "10.0.0.2:443", false},
		{"hub.test", "https://own.test", "11.0.0.3:443", false},
		{"hub.test", "https://link.test", "169.254.0.1:443", false},
		{"hub.test", "https://loop.test:5000", "127.0.0.1:5000", false},
		{"hub.test", "https://localhost:5000", "127.0.0.1:5000", false},
		{"localhost:5000", "https://localhost:5001", "127.0.0.1:5001", false},
	}
	lures := map[string]lure{
		"ping": redirecting("/v2/"), "manifest": redirecting("/manifests/"), "token": askingForAToken,
	}
	img := testenv.Image(t, v1.Config{}, testenv.Tar(t, greeting))
	layers, _ := img.Layers()
	layer, _ := layers[0].Digest()
	lures["layer"] = redirecting(layer.String())
	for name, lure := range lures {
		for _, c := range cases {
			t.Run(name+" from "+c.registry+" to "+c.origin, func(t *testing.T) {
				w := newWorld(t)
				w.registry.Push(t, "app:1", img)
				w.answer(lure(c.registry, c.origin))
				r := w.start("hub.test/**:*", "office.test/**:*", "localhost:5000/**:*")
				r.config.DeniedHosts = []egress.Pattern{"denied.test", "*.paste.test"}
				_, err := r.Pull(t.Context(), c.registry+"/app:1")
				dialled, requests := w.traffic()
				if (err == nil) != c.allowed || anyHas(dialled, c.address) != c.allowed || !anyHas(requests, c.registry+"/v2/") {
					t.Errorf("got %v after dialling %q", err, dialled)
				}
			})
		}
	}
}

func TestThisMachineMustBeNamedByItsAddress(t *testing.T) {
	w := newWorld(t)
	w.push("app:1", greeting)
	for _, host := range []string{"loop.test", "link.test", "own.test"} {
		w.start(plan.ImagePattern(host+"/**:*")).denies(host+"/app:1", "its address is a loopback")
	}
	if dialled, _ := w.traffic(); dialled != nil {
		t.Errorf("dialled %q", dialled)
	}
	for _, host := range []string{w.registry.Host, strings.Replace(w.registry.Host, "127.0.0.1", "localhost", 1)} {
		w.start(plan.ImagePattern(host+"/**:*")).file(host+"/app:1", "greeting")
	}
}

func TestALoginDoesNotLeaveThisMachineInClear(t *testing.T) {
	for name, c := range map[string]struct{ login, challenge string }{
		"a password":      {`"username": "me", "password": "sesame"`, `Basic realm="office"`},
		"a refresh token": {`"identitytoken": "sesame"`, `Bearer realm="http://10.0.0.1:5000/token"`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.push("public:1", greeting)
			w.storeLogins(`{"auths": {"10.0.0.1:5000": {` + c.login + `}}}`)
			w.network.Dial = func(context.Context, string) (net.Conn, error) { return net.Dial("tcp", w.registry.Host) }
			w.start("10.0.0.1:5000/**:*").file("10.0.0.1:5000/public:1", "greeting")

			w.registry.Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
				if r.Header.Get("Authorization") != "" || r.FormValue("refresh_token") != "" {
					t.Error("the login was sent")
				}
				reply.Header().Set("Www-Authenticate", c.challenge)
				reply.WriteHeader(http.StatusUnauthorized)
				return true
			})
			r := w.start("10.0.0.1:5000/**:*")
			r.config.Containers.Login = true
			r.denies("10.0.0.1:5000/private:1", "asks for a login without TLS")
		})
	}
}

func TestTheURLsOfAForeignLayerAreNotUsed(t *testing.T) {
	w := newWorld(t)
	img, err := mutate.Append(testenv.Image(t, v1.Config{}), mutate.Addendum{
		Layer: static.NewLayer(testenv.Tar(t, greeting), types.DockerForeignLayer),
		URLs:  []string{"https://intranet.test/layer", "https://cdn.test/layer"},
	})
	testenv.Check(t, err)
	w.registry.Push(t, "app:1", img)
	w.start("hub.test/**:*").fails("hub.test/app:1", "no such image")
	if _, requests := w.traffic(); anyHas(requests, "/layer") {
		t.Errorf("asked for %q", requests)
	}
}

func TestRedirectsEnd(t *testing.T) {
	w := newWorld(t)
	w.answer(redirecting("/manifests/")("hub.test", "https://hub.test"))
	w.start("hub.test/**:*").fails("hub.test/app:1", "redirected more than 10 times")
	if _, requests := w.traffic(); len(requests) > maxRedirects+2 { // A ping and the first request come before them.
		t.Errorf("made %d requests", len(requests))
	}
}

func TestTheHostsProxyIsUsedAndIsNoWayRound(t *testing.T) {
	w := newWorld(t)
	w.push("app:1", greeting)
	w.push("app:2", greeting)
	w.answer(redirecting("/manifests/2")("hub.test", "https://intranet.test"))
	dialServer := w.network.Dial
	port := testenv.Serve(t, func(reply http.ResponseWriter, r *http.Request) {
		server, err := dialServer(r.Context(), "tunnel to "+r.Host)
		if err != nil {
			return
		}
		defer server.Close()
		client, buffered, _ := http.NewResponseController(reply).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = server.(*net.TCPConn).WriteTo(client) }()
		_, _ = buffered.WriteTo(server)
	})
	w.network.Upstream = func(*url.URL) (*url.URL, error) { return url.Parse("http://proxy.test:3128") }
	w.network.Dial = func(_ context.Context, address string) (net.Conn, error) {
		if address != "proxy.test:3128" {
			return nil, fmt.Errorf("%s was dialled directly", address)
		}
		return net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	}
	r := w.start("hub.test/**:*")
	r.file("hub.test/app:1", "greeting")
	r.denies("hub.test/app:2", "intranet.test, and its address is private")
	if dialled, _ := w.traffic(); !anyHas(dialled, "tunnel to hub.test:443") || anyHas(dialled, "intranet") {
		t.Errorf("dialled %q", dialled)
	}
}
