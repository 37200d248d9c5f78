package guest

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// namesRange holds the addresses that the guest's DNS gives out.
var namesRange = netip.MustParsePrefix("127.64.0.0/10")

// listeningPorts returns the TCP ports of the sandbox's servers, without the guest's own.
func listeningPorts() []uint16 {
	const listenState = "0A"
	var ports []uint16
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		rows, _ := os.ReadFile(table) // Not every sandbox has IPv6.
		for row := range strings.Lines(string(rows)) {
			fields := strings.Fields(row)
			if len(fields) < 4 || fields[3] != listenState {
				continue
			}
			at := parseSocketAddress(fields[1])
			if at.IsValid() && !namesRange.Contains(at.Addr()) && at.String() != inside.ProxyAddress {
				ports = append(ports, at.Port())
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// parseSocketAddress reads "0100007F:1538", in which the address is words of 32 bits in the machine's own order.
func parseSocketAddress(field string) netip.AddrPort {
	words, number, _ := strings.Cut(field, ":")
	raw, err := hex.DecodeString(words)
	if err != nil || len(raw)%4 != 0 {
		return netip.AddrPort{}
	}
	port, err := strconv.ParseUint(number, 16, 16)
	if err != nil {
		return netip.AddrPort{}
	}
	for word := range slices.Chunk(raw, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	addr, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(addr, uint16(port))
}
