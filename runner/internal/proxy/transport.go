package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/agentspec/agentspec/compiler/egress"
)

// A Transport makes the runner's own requests on a sandbox's behalf, and judges their addresses as the proxy does.
type Transport struct {
	network         Network
	route           func(host egress.Host, port uint16) egress.Route
	direct, proxied *http.Transport
}

// viaKey finds, in a request's context, the upstream proxy for which its address was judged.
type viaKey struct{}

// An AddressError is a [Transport]'s refusal of a host's address.
type AddressError struct {
	Host   egress.Host
	Reason string
}

func (e *AddressError) Error() string { return fmt.Sprintf("%s is refused: %s", e.Host, e.Reason) }

// NewTransport returns one that keeps to route. That must always give a host and port the same answer, since connections are reused.
func NewTransport(network Network, route func(host egress.Host, port uint16) egress.Route) *Transport {
	t := &Transport{network: network, route: route}
	t.direct = &http.Transport{
		DialContext:            t.dial,
		TLSClientConfig:        &tls.Config{RootCAs: network.Roots()},
		TLSHandshakeTimeout:    dialTimeout,
		ResponseHeaderTimeout:  headerTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: 64 << 10,
		MaxIdleConns:           16,
		ForceAttemptHTTP2:      true,
	}
	t.proxied = t.direct.Clone()
	t.proxied.Proxy = func(r *http.Request) (*url.URL, error) { return r.Context().Value(viaKey{}).(*url.URL), nil }
	t.proxied.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		return network.Dial(ctx, address)
	}
	return t
}

// RoundTrip is as in [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	port := r.URL.Port()
	if port == "" {
		port = fmt.Sprint(schemePort(r.URL))
	}
	d, err := t.destination(net.JoinHostPort(r.URL.Hostname(), port))
	if err != nil {
		return nil, err
	}
	d.plain = r.URL.Scheme == "http"
	via, err := t.network.upstream(d)
	if err != nil {
		return nil, err
	}
	if via == nil {
		return t.direct.RoundTrip(r)
	}
	if _, err := t.network.addresses(r.Context(), d, true); err != nil {
		return nil, asAddressError(d, err)
	}
	return t.proxied.RoundTrip(r.WithContext(context.WithValue(r.Context(), viaKey{}, via)))
}

// Close ends the connections that are idle.
func (t *Transport) Close() {
	t.direct.CloseIdleConnections()
	t.proxied.CloseIdleConnections()
}

func (t *Transport) destination(authority string) (destination, error) {
	name, digits, err := net.SplitHostPort(authority)
	if err != nil {
		return destination{}, err
	}
	host, err := egress.ParseHost(name)
	if err != nil {
		return destination{}, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return destination{}, fmt.Errorf("%.20q is not a port", digits)
	}
	return destination{host: host, port: uint16(port), route: t.route(host, uint16(port))}, nil
}

func (t *Transport) dial(ctx context.Context, _, authority string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	d, err := t.destination(authority)
	if err != nil {
		return nil, err
	}
	addrs, err := t.network.addresses(ctx, d, false)
	if err != nil {
		return nil, asAddressError(d, err)
	}
	return t.network.dialFirst(ctx, addrs, d.port)
}

func asAddressError(d destination, err error) error {
	if r, refused := errors.AsType[*refusal](err); refused {
		return &AddressError{Host: d.host, Reason: r.reason}
	}
	return err
}
