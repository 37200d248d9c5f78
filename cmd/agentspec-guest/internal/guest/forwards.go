package guest

import (
	"fmt"
	"net/netip"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// forwardLocal leads each port of the loopback to the runner, as if the destination's name had been used.
func (n *network) forwardLocal(destinations map[uint16]channel.Destination) error {
	for port, to := range destinations {
		if n == nil {
			return fmt.Errorf("service %s cannot be on the loopback, which is the host's", to.Host)
		}
		if _, done := n.forwarded.LoadOrStore(port, true); done {
			continue
		}
		if err := n.listen(netip.AddrPortFrom(loopback, port), channel.DirectChannel, ssh.Marshal(to)); err != nil {
			return fmt.Errorf("service %s cannot be at localhost:%d: %w", to.Host, port, err)
		}
		// Not every sandbox has IPv6.
		_ = n.listen(netip.AddrPortFrom(netip.IPv6Loopback(), port), channel.DirectChannel, ssh.Marshal(to))
	}
	return nil
}
