package egress

import "net/netip"

// A Class says who can be reached at an address.
type Class string

// The classes of address.
const (
	Public  Class = "public"
	Private Class = "private" // a rule must say private, or name the address
	Special Class = "special" // loopback, link-local, metadata and reserved: a rule must name the address
)

func prefixes(list ...string) (parsed []netip.Prefix) {
	for _, s := range list {
		parsed = append(parsed, netip.MustParsePrefix(s))
	}
	return parsed
}

// See IANA's registries of special-purpose addresses.
var (
	special = prefixes(
		"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/3",
		"2001::/23", // Teredo and other tunnels
		// The metadata services of clouds, where they are not link-local.
		"100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128",
	)
	private = prefixes(
		"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "fc00::/7",
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", // for documentation, and used in labs
	)
	globalV6 = netip.MustParsePrefix("2000::/3")
	nat64    = netip.MustParsePrefix("64:ff9b::/96")
	sixTo4   = netip.MustParsePrefix("2002::/16")
)

// Classify returns the class of an address. An IPv6 address that embeds an IPv4 address has the class of the IPv4 one.
func Classify(addr netip.Addr) Class {
	addr = addr.Unmap()
	switch b := addr.As16(); {
	case !addr.IsValid() || addr.Zone() != "":
		return Special
	case nat64.Contains(addr):
		return Classify(netip.AddrFrom4([4]byte(b[12:])))
	case sixTo4.Contains(addr):
		return Classify(netip.AddrFrom4([4]byte(b[2:6])))
	}
	for _, p := range special {
		if p.Contains(addr) {
			return Special
		}
	}
	for _, p := range private {
		if p.Contains(addr) {
			return Private
		}
	}
	if addr.Is6() && !globalV6.Contains(addr) {
		return Special
	}
	return Public
}
