// Package egress decides what a sandbox may reach. It is the one matcher, for the
// proxy and for anything that reasons about a spec.
//
// Rules only add: a request passes if any rule allows it. Empty [Rules] allow nothing.
//
// To judge a request, give it one spelling with [ParseHost] and [CleanPath], and narrow the rules
// with [Rules.ForHost], [Rules.ForPort] and [Rules.ForRequest]. It passes if any is left, and may
// then go only where their [Rules.Route] permits. Text that has not been parsed may match wrongly.
package egress

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/agentspec/agentspec/internal/base/lazy"
)

// A Host is a name in lower case without a final dot, or an IP address in its usual form.
type Host string

const maxName = 253

var (
	labelPattern = lazy.Regexp(`^[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?$`)
	// Resolvers and URL parsers take a name that ends so for an address: 2130706433, 0x7f.1, 0177.0.0.1.
	numericLabel = regexp.MustCompile(`^([0-9]+|0x[0-9a-f]*)$`)
)

// ParseHost gives each host one spelling, and refuses what could be read in two ways.
func ParseHost(s string) (Host, error) {
	invalid := fmt.Errorf("%.100q is not a host name or an address", s)
	if inner, ok := strings.CutPrefix(s, "["); ok && strings.HasSuffix(inner, "]") && strings.Contains(inner, ":") {
		s = inner[:len(inner)-1]
	}
	s = strings.TrimSuffix(s, ".")
	if addr, err := netip.ParseAddr(s); err == nil && addr.Zone() == "" {
		return Host(addr.Unmap().String()), nil
	}
	if len(s) > maxName || strings.ContainsFunc(s, func(r rune) bool { return r > '~' }) {
		return "", invalid
	}
	s = strings.ToLower(s)
	labels := strings.Split(s, ".")
	for _, label := range labels {
		if !labelPattern().MatchString(label) {
			return "", invalid
		}
	}
	if numericLabel.MatchString(labels[len(labels)-1]) {
		return "", invalid
	}
	return Host(s), nil
}

// Addr returns h as an address, if it is one.
func (h Host) Addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(string(h))
	return addr, err == nil
}

// IsLocal reports whether h means "this machine" wherever it is used.
func (h Host) IsLocal() bool {
	addr, ok := h.Addr()
	return ok && (addr.IsLoopback() || addr.IsUnspecified()) || h == "localhost" || strings.HasSuffix(string(h), ".localhost")
}

// A Pattern is a [Host]; or "*." and a name, for all names below it; or [Any].
type Pattern string

// Any matches every host.
const Any Pattern = "*"

// ParsePattern gives a pattern one spelling.
func ParsePattern(s string) (Pattern, error) {
	if s == string(Any) {
		return Any, nil
	}
	domain, wild := strings.CutPrefix(s, "*.")
	host, err := ParseHost(domain)
	if _, isAddr := host.Addr(); err != nil || wild && isAddr {
		return "", fmt.Errorf("%.100q is not a host name, an address or a wildcard", s)
	}
	if wild {
		return "*." + Pattern(host), nil
	}
	return Pattern(host), nil
}

// Matches reports whether p stands for h.
func (p Pattern) Matches(h Host) bool { return p.Covers(Pattern(h)) }

// Covers reports whether p matches all that other does.
func (p Pattern) Covers(other Pattern) bool {
	suffix, wild := strings.CutPrefix(string(p), "*")
	return p == other || wild && strings.HasSuffix(string(other), suffix)
}

// specificity orders the patterns that match one host.
func (p Pattern) specificity() int {
	if strings.HasPrefix(string(p), "*") {
		return len(p)
	}
	return maxName + 3
}
