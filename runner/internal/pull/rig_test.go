package pull

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/test/testenv"
)

// No address here is ever connected to: the rig's dialer notes it, and connects to the rig's own server.
var addresses = map[string]string{
	"hub.test":      "11.0.0.1",
	"cdn.test":      "11.0.0.2",
	"own.test":      "11.0.0.3",
	"denied.test":   "11.0.0.4",
	"a.paste.test":  "11.0.0.5",
	"office.test":   "10.0.0.1",
	"intranet.test": "10.0.0.2",
	"localhost":     "127.0.0.1",
	"loop.test":     "127.0.0.1",
	"link.test":     "169.254.0.1",
}

// A world is one user's cache, and one registry that answers to every name over TLS.
type world struct {
	*testing.T
	registry *testenv.Registry
	cache    image.Cache
	network  proxy.Network

	mu        sync.Mutex
	dialled   []string
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newWorld(t *testing.T) *world {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	w := &world{T: t, registry: testenv.NewRegistry(t), cache: image.Cache(filepath.Join(testenv.TempDir(t), "images"))}
	w.storeLogins("{}")
	behind := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: w.registry.Host})
	port := testenv.ServeTLS(t, func(reply http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.requests = append(w.requests, r.Method+" "+r.Host+r.URL.Path)
		intercept := w.intercept
		w.mu.Unlock()
		if intercept == nil || !intercept(reply, r) {
			behind.ServeHTTP(reply, r)
		}
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(testenv.Authority()))
	w.network = proxy.Network{
		Resolve: func(_ context.Context, name string) ([]netip.Addr, error) {
			addr, err := netip.ParseAddr(addresses[name])
			return []netip.Addr{addr}, err
		},
		Dial: func(_ context.Context, address string) (net.Conn, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.dialled = append(w.dialled, address)
			if address == w.registry.Host {
				return net.Dial("tcp", w.registry.Host)
			}
			return net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		},
		Upstream: func(*url.URL) (*url.URL, error) { return nil, nil },
		Own:      func() []netip.Addr { return []netip.Addr{netip.MustParseAddr(addresses["own.test"])} },
		Roots:    func() *x509.CertPool { return roots },
	}
	return w
}

func (w *world) storeLogins(config string) {
	testenv.WriteFile(w, filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), config)
}

// answer lets f answer requests first. It reports whether it did.
func (w *world) answer(f func(http.ResponseWriter, *http.Request) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.intercept = f
}

// traffic returns the addresses and the requests since the last call.
func (w *world) traffic() (dialled, requests []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	dialled, w.dialled = w.dialled, nil
	requests, w.requests = w.requests, nil
	return dialled, requests
}

// push stores an image with one layer.
func (w *world) push(tag string, files ...testenv.Entry) v1.Image {
	img := testenv.Image(w, v1.Config{Cmd: []string{"serve"}}, testenv.Tar(w, files...))
	w.registry.Push(w, tag, img)
	return img
}

// A run is the pulls of one run, and its log.
type run struct {
	*Images
	t   *testing.T
	log string
}

func (w *world) start(patterns ...plan.ImagePattern) *run {
	r := &run{t: w.T, log: filepath.Join(w.TempDir(), "log")}
	log := auditlog.New(r.log, func(s string) string { return s })
	r.Images = New(Config{
		Containers: &plan.Containers{Images: patterns}, Platform: plan.Platform("linux/" + runtime.GOARCH),
		Cache: w.cache, Log: log, Network: w.network,
	})
	w.Cleanup(log.Close)
	w.Cleanup(r.Close)
	return r
}

// file pulls an image, and returns one of its files.
func (r *run) file(reference, name string) string {
	r.t.Helper()
	img, err := r.Pull(r.t.Context(), reference)
	testenv.Check(r.t, err)
	_, dir, err := r.Root(img)
	testenv.Check(r.t, err)
	content, err := os.ReadFile(filepath.Join(dir, name))
	testenv.Check(r.t, err)
	return string(content)
}

// fails checks that a pull fails with some words.
func (r *run) fails(reference, words string) {
	r.t.Helper()
	_ = r.failure(reference, words)
}

// failure is fails, and returns the error.
func (r *run) failure(reference, words string) error {
	r.t.Helper()
	_, err := r.Pull(r.t.Context(), reference)
	if err == nil || !strings.Contains(err.Error(), words) {
		r.t.Fatalf("pulling %.80q: got %v, want an error with %q", reference, err, words)
	}
	return err
}

// denies checks that a pull is denied with some words, and that the log says so.
func (r *run) denies(reference, words string) {
	r.t.Helper()
	err := r.failure(reference, words)
	if e := r.last(); !errors.Is(err, docker.ErrDenied) || e.Verdict != audit.Deny || e.Reason == "" {
		r.t.Errorf("pulling %.80q: got %v and the entry %+v, want a denial", reference, err, e)
	}
}

func (r *run) entries() (all []audit.Entry) {
	reader := auditlog.Reader{Path: r.log}
	testenv.Check(r.t, reader.Read(func(e audit.Entry) error {
		all = append(all, e)
		return nil
	}))
	return all
}

func (r *run) last() audit.Entry {
	all := r.entries()
	return all[len(all)-1]
}

func anyHas(list []string, part string) bool {
	return slices.ContainsFunc(list, func(s string) bool { return strings.Contains(s, part) })
}
