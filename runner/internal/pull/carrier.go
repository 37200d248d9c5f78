package pull

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/imagename"
	"github.com/agentspec/agentspec/runner/internal/proxy"
)

const (
	maxRedirects = 10
	maxReply     = 8 << 20 // This bounds each reply that is not a layer, since those are read into memory.
	httpPort     = 80
)

// A carrier makes the requests of one pull: to the registry, for its tokens, and wherever it redirects.
// A layer is only ever asked of the registry, so the URLs of a foreign one are not used.
type carrier struct {
	registry  string // This is the host, and perhaps the port, that the pattern names.
	config    Config
	transport *proxy.Transport
	download  *allowance
	request   *request
	layers    atomic.Bool            // It is set once the manifest and the configuration have come.
	denied    atomic.Pointer[denial] // This is the first thing that was refused.
}

// newCarrier returns one whose transport must be closed.
func newCarrier(config Config, download *allowance, r *request) *carrier {
	c := &carrier{registry: imagename.Registry(r.full), config: config, download: download, request: r}
	c.transport = proxy.NewTransport(config.Network, c.route)
	return c
}

func (c *carrier) RoundTrip(r *http.Request) (*http.Response, error) {
	if redirects(r) > maxRedirects {
		return nil, fmt.Errorf("the registry redirected more than %d times", maxRedirects)
	}
	if d := c.checkPolicy(r); d != nil {
		return nil, c.deny(d)
	}
	if d := c.checkTLS(r); d != nil {
		return nil, c.deny(d)
	}
	c.request.sent.Add(int64(len(r.URL.RequestURI())))
	reply, err := c.transport.RoundTrip(r)
	if refused, ok := errors.AsType[*proxy.AddressError](err); ok {
		return nil, c.deny(misled(fmt.Sprintf("%s, and %s", refused.Host, refused.Reason)))
	}
	if err != nil {
		return nil, err
	}
	isLayer := c.layers.Load() && reply.StatusCode == http.StatusOK && strings.Contains(origin(r).URL.Path, "/blobs/")
	reply.Body = &meteredBody{ReadCloser: reply.Body, carrier: c, isLayer: isLayer}
	return reply, nil
}

// checkPolicy denies a request to a host that the policy denies. The transport refuses a host that does not parse.
func (c *carrier) checkPolicy(r *http.Request) *denial {
	host, _ := egress.ParseHost(r.URL.Hostname())
	if !slices.ContainsFunc(c.config.DeniedHosts, func(p egress.Pattern) bool { return p.Matches(host) }) {
		return nil
	}
	return &denial{
		rule: policyRule, reason: fmt.Sprintf("the pull leads to %s, which the policy denies", host),
		advice: "Use an image from another registry, or ask whoever keeps the policy.",
	}
}

// checkTLS allows plain HTTP only to a registry whose address needs no look-up. Any other name could be made to
// stand for a private address, where only a certificate proves it. A login goes in clear only within this machine.
func (c *carrier) checkTLS(r *http.Request) *denial {
	if r.URL.Scheme == "https" {
		return nil
	}
	host, _ := egress.ParseHost(r.URL.Hostname())
	address := fixedAddress(host)
	if r.URL.Host != c.registry || !address.IsValid() {
		return misled(fmt.Sprintf("%.100q without TLS", r.URL.Host))
	}
	// A refresh token is sent in the body of a POST.
	hasCredentials := r.Header.Get("Authorization") != "" || r.Method == http.MethodPost
	if c.config.Containers.Login && hasCredentials && !address.IsLoopback() {
		return &denial{
			rule: loginRule, reason: fmt.Sprintf("%s asks for a login without TLS", c.registry),
			advice: "Serve the registry over TLS, or pull from it without containers.login.",
		}
	}
	return nil
}

func (c *carrier) deny(d *denial) error {
	c.denied.CompareAndSwap(nil, d)
	return d
}

func misled(where string) *denial {
	return &denial{
		rule: imagesRule, reason: "the pull leads to " + where,
		advice: "Besides its own registry, a pull can reach only public hosts, over TLS. A registry on this machine must be named by its address.",
	}
}

func redirects(r *http.Request) (count int) {
	for ; r.Response != nil; r = r.Response.Request {
		count++
	}
	return count
}

// origin returns the request whose redirects have led to r.
func origin(r *http.Request) *http.Request {
	for r.Response != nil {
		r = r.Response.Request
	}
	return r
}

// A meteredBody counts a reply against the run's quota.
type meteredBody struct {
	io.ReadCloser
	carrier *carrier
	isLayer bool
	read    int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	b.carrier.request.received.Add(int64(n))
	download := b.carrier.download
	if download.take(int64(n)) != nil {
		return 0, b.carrier.deny(download.exceeded())
	}
	if !b.isLayer && b.read > maxReply {
		return 0, fmt.Errorf("the registry sent a reply of more than %v", plan.Bytes(maxReply))
	}
	return n, err
}

// route says which addresses a host may have. Any may be public. Only the image's own registry may be private, or one
// registry could have the runner read another. It may be so on any port, since its tokens often come from a second one.
// This machine must be named by its address or as localhost, and with the port.
func (c *carrier) route(host egress.Host, port uint16) egress.Route {
	name, namedPort := splitRegistry(c.registry)
	if named, err := egress.ParseHost(name); err != nil || named != host {
		return egress.Route{}
	}
	route := egress.Route{Private: true}
	if port == cmp.Or(namedPort, egress.HTTPSPort) || port == cmp.Or(namedPort, httpPort) {
		route.Address = fixedAddress(host)
	}
	return route
}

// fixedAddress returns the address that a host stands for without a look-up, if it has one.
func fixedAddress(host egress.Host) netip.Addr {
	if strings.HasSuffix("."+string(host), ".localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	addr, _ := host.Addr()
	return addr
}

// splitRegistry returns the port 0 for a registry that names none.
func splitRegistry(registry string) (host string, port uint16) {
	host, digits, err := net.SplitHostPort(registry)
	if err != nil {
		return registry, 0
	}
	number, _ := strconv.ParseUint(digits, 10, 16)
	return host, uint16(number)
}
