package supervise

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/published"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

const (
	maxPortConnections = 256
	maxPortTries       = 8 // another program can take a free port before this one does
)

// A portSet is the spec's ports on the host's loopback.
type portSet struct {
	listeners map[uint16]*net.TCPListener // by the sandbox's numbers
	claims    []io.Closer                 // which keep every run's secrets from these ports
}

func listenLocal(port uint16) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
}

func portOf(l *net.TCPListener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

// open takes the same number for each port if that is free, and else any. It returns the host's numbers by the sandbox's.
// The set must be closed, even after an error.
func (set *portSet) open(ports []uint16, network inside.Network, notify func(string)) (map[uint16]uint16, error) {
	numbers := map[uint16]uint16{}
	for _, port := range ports {
		if network == inside.Hosts {
			if err := set.share(port); err != nil {
				return nil, err
			}
			numbers[port] = port
			continue
		}
		l, err := set.publish(port)
		for tries := 0; err != nil && tries < maxPortTries; tries++ {
			l, err = set.publish(0)
		}
		if err != nil {
			return nil, err
		}
		set.listeners[port] = l
		numbers[port] = portOf(l)
		notify(fmt.Sprintf("the sandbox's port %d is at 127.0.0.1:%d", port, portOf(l)))
	}
	return numbers, nil
}

// publish listens on a port of the host, or on any for 0. No connection reaches the listener before the port is claimed.
func (set *portSet) publish(port uint16) (*net.TCPListener, error) {
	// A port that some service has must not be claimed, even for a moment.
	trial, err := listenLocal(port)
	if err != nil {
		return nil, err
	}
	port = portOf(trial)
	trial.Close()

	claim, err := published.Claim(port)
	if err != nil {
		return nil, err
	}
	l, err := listenLocal(port)
	if err != nil {
		claim.Close()
		return nil, err
	}
	set.claims = append(set.claims, claim)
	return l, nil
}

// share claims a port on which the sandbox itself will listen.
func (set *portSet) share(port uint16) error {
	if err := checkUnused(port); err != nil {
		return err
	}
	claim, err := published.Claim(port)
	if err != nil {
		return advice.Wrap(err, "stop the other run that has this port, or change the spec's ports")
	}
	set.claims = append(set.claims, claim)
	return nil
}

// checkUnused is for a sandbox that shares the host's loopback, and so could reach whatever has the port.
func checkUnused(port uint16) error {
	for _, address := range []string{"127.0.0.1", "::1", ""} {
		l, err := net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(int(port))))
		if errors.Is(err, syscall.EADDRINUSE) {
			return advice.Errorf("stop what listens there, or change the spec's ports",
				"port %d is in use, and this sandbox would reach its server", port)
		}
		if err == nil {
			l.Close()
		}
	}
	return nil
}

func (set *portSet) serve(g sandbox.Guest) {
	open := make(chan struct{}, maxPortConnections)
	for port, l := range set.listeners {
		go channel.AcceptAll(l.AcceptTCP, func(conn *net.TCPConn) {
			open <- struct{}{}
			go func() {
				defer func() { <-open }()
				defer conn.Close()
				if stream, err := g.Dial(port); err == nil {
					_ = channel.Splice(conn, stream)
				}
			}()
		})
	}
}

func (set *portSet) close() {
	for _, l := range set.listeners {
		l.Close()
	}
	for _, claim := range set.claims {
		claim.Close()
	}
}
