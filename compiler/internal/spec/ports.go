package spec

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

func (c *checker) port(f diag.Field, number json.Number) uint16 {
	port, err := number.Int64()
	if err != nil || port < 1 || port > math.MaxUint16 {
		c.report(c.src.AtValue(f, fmt.Sprintf("%s is not a port", number), "write a number from 1 to 65535"))
	}
	return uint16(port)
}

// ports reads the ports of the sandbox that the host can reach.
func (c *checker) ports(f diag.Field, numbers []json.Number) (ports []uint16) {
	if len(numbers) > maxPorts {
		c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d ports", maxPorts),
			"list only those that you open yourself"))
	}
	for i, number := range numbers {
		port := c.port(f.Index(i), number)
		if port == netip.MustParseAddrPort(inside.ProxyAddress).Port() {
			c.report(c.src.AtValue(f.Index(i), fmt.Sprintf("port %d is the sandbox's proxy", port),
				"have the server use another"))
		}
		ports = append(ports, port)
	}
	return slices.Compact(slices.Sorted(slices.Values(ports)))
}
