package probe

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"
)

const (
	// A filter may drop a connection without a word. This leaves time for a second try at one that was merely lost.
	filterPatience = 1500 * time.Millisecond
	// A cluster applies a pod's policy a moment after the pod has started.
	filterLag = 5 * time.Second
)

const apiHost, apiPort = "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"

// Variables are those of the guest's own that the probes read. No other command is given them.
var Variables = []string{apiHost, apiPort}

// A neighbour is a service that a sandbox could reach, if nothing dropped its traffic.
type neighbour struct{ network, address string }

// neighbours returns those that a sandbox's own configuration names: its resolvers, and a cluster's API and DNS.
func neighbours(getenv func(string) string, resolvers string) (all []neighbour) {
	addResolver := func(addr netip.Addr) {
		at := netip.AddrPortFrom(addr, 53).String()
		all = append(all, neighbour{"tcp", at}, neighbour{"udp", at})
	}
	if api, err := netip.ParseAddr(getenv(apiHost)); err == nil && !api.IsLoopback() {
		all = append(all, neighbour{"tcp", net.JoinHostPort(api.String(), getenv(apiPort))})
		// By convention the API has the first address of the services' range, and DNS the tenth.
		if b := api.AsSlice(); b[len(b)-1] == 1 {
			b[len(b)-1] = 10
			dns, _ := netip.AddrFromSlice(b)
			addResolver(dns)
		}
	}
	for line := range strings.Lines(resolvers) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			if addr, err := netip.ParseAddr(words[1]); err == nil && !addr.IsLoopback() {
				addResolver(addr)
			}
		}
	}
	return all
}

// answers reports whether n can be reached.
func (n neighbour) answers() bool {
	conn, err := net.DialTimeout(n.network, n.address, filterPatience)
	if err != nil {
		return false
	}
	defer conn.Close()
	if n.network == "udp" {
		const rootServers = "as\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00" + "\x00\x00\x02\x00\x01" // a header, and a question
		_ = conn.SetDeadline(time.Now().Add(filterPatience))
		_, _ = conn.Write([]byte(rootServers))
		_, err = conn.Read(make([]byte, 512))
	}
	return err == nil
}

// blocked checks that no neighbour answers, or that none does any more after lag. With none to try,
// silence would prove nothing, so then the sandbox must have no interface.
func blocked(all []neighbour, answers func(neighbour) bool, lag time.Duration, interfaces func() error) error {
	if len(all) == 0 {
		if err := interfaces(); err != nil {
			return fmt.Errorf("%w, and knows of no neighbour on which to try its filter", err)
		}
		return nil
	}
	for end := time.Now().Add(lag); ; time.Sleep(lag / 20) {
		results := make(chan error, len(all))
		for _, n := range all {
			go func() {
				if answers(n) {
					results <- errors.New("its traffic is not blocked: it reaches " + n.address)
				} else {
					results <- nil
				}
			}()
		}
		var err error
		for i := 0; i < len(all) && err == nil; i++ {
			err = <-results
		}
		if err == nil || !time.Now().Before(end) {
			return err
		}
	}
}
