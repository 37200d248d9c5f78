package edit

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// ParseGrant reads the name of a preset, a URL to read, or what [ParseDestination] does.
func ParseGrant(s string) (spec.Grant, error) {
	if spec.IsPreset(s) {
		return spec.Grant{Text: s, Preset: s}, nil
	}
	if u, err := url.Parse(s); err == nil && u.Host != "" && (u.User != nil || u.Path+u.RawQuery+u.Fragment != "") {
		return parseURL(u)
	}
	if host, _, hasPath := strings.Cut(s, "/"); hasPath && strings.Contains(host, ".") && net.ParseIP(host) == nil {
		return spec.Grant{}, advice.Errorf("start it with https:// to allow reading it, or name the host alone",
			"%.100q is neither a host nor a URL", s)
	}
	host, port, err := ParseDestination(s)
	return spec.Grant{Text: s, Host: host, Port: port}, err
}

// parseURL returns the grant to read one path. A query is never judged, and may hold a secret, so it is dropped.
func parseURL(u *url.URL) (spec.Grant, error) {
	if u.User != nil {
		return spec.Grant{}, advice.Errorf("leave it out, and make it a brokered secret", "the URL holds a login")
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return spec.Grant{}, advice.Errorf("for another protocol, write HOST:PORT", "only an http or https URL can be allowed to be read")
	}
	origin := u.Scheme + "://" + u.Host
	host, port, err := ParseDestination(origin)
	if err != nil {
		return spec.Grant{}, err
	}
	path := cmp.Or(u.EscapedPath(), "/")
	g := spec.Grant{Text: origin + path, Host: host, Port: port}
	for _, method := range []string{"GET", "HEAD"} {
		request, err := egress.ParseRequest(method + " " + path)
		if err != nil {
			return spec.Grant{}, advice.Errorf("write a plain path, or one such as /guide/** for all below it",
				"cannot allow reading %.100q: %v", path, err)
		}
		g.Requests = append(g.Requests, request)
	}
	return g, nil
}

// ParseDestination reads HOST, HOST:PORT, or a URL with no path.
func ParseDestination(s string) (egress.Pattern, uint16, error) {
	host := s
	port := "443"
	if u, err := url.Parse(s); err == nil && u.Host != "" && u.User == nil && strings.Trim(u.RequestURI(), "/") == "" {
		host = u.Host
		if u.Scheme == "http" {
			port = "80"
		}
	}
	if h, p, err := net.SplitHostPort(host); err == nil && !strings.Contains(host, "/") {
		host = h
		port = p
	}
	pattern, problem, hint := spec.HostPattern(host)
	if problem != "" {
		return "", 0, advice.Errorf("in the spec's egress.hosts, "+hint, "%s", problem)
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", 0, advice.Errorf("write a number from 1 to 65535", "%q is not a port", port)
	}
	return pattern, uint16(n), nil
}
