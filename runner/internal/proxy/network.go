package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpproxy"
)

// A Network is all that the proxy uses of the world outside.
type Network struct {
	Resolve  func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	Upstream func(*url.URL) (*url.URL, error) // the proxy to use for a URL, or nil
	Own      func() []netip.Addr              // this host's addresses
	Roots    func() *x509.CertPool
}

// HostNetwork returns this machine's network, with its proxy variables and its certificates.
func HostNetwork() Network {
	return Network{
		Resolve: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		Upstream: upstreamOf(httpproxy.FromEnvironment()),
		Own:      ownAddresses,
		Roots: sync.OnceValue(func() *x509.CertPool {
			pool, err := x509.SystemCertPool()
			if err != nil {
				pool = x509.NewCertPool()
			}
			pool.AppendCertsFromPEM(HostRoots(os.Getenv))
			return pool
		}),
	}
}

// IsOwn reports whether a connection to addr stays on this machine, however addr is spelled.
func (n Network) IsOwn(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	return addr.IsValid() && (addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(n.Own(), addr))
}

// upstreamOf refuses a URL that does not parse, which httpproxy would take for a bare host, or for no proxy.
func upstreamOf(c *httpproxy.Config) func(*url.URL) (*url.URL, error) {
	for _, s := range []string{c.HTTPProxy, c.HTTPSProxy} {
		if u, err := url.Parse(s); strings.Contains(s, "://") && (err != nil || u.Fragment != "" || u.RawQuery != "") {
			return func(*url.URL) (*url.URL, error) { return nil, errors.ErrUnsupported }
		}
	}
	return c.ProxyFunc()
}

// ownAddresses is asked at each look-up, since a laptop's addresses change.
func ownAddresses() (own []netip.Addr) {
	addrs, _ := net.InterfaceAddrs()
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own
}
