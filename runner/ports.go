package runner

import (
	"errors"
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
	marks     []io.Closer                 // which keep every run's secrets from these ports
}

func listenLocal(port uint16) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
}

func portOf(l *net.TCPListener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

// openPorts takes the same number for each port if that is free, and else any. The set must be closed, even after an error.
func (run *Run) openPorts(ports []uint16, network inside.Network) (*portSet, error) {
	set := &portSet{listeners: map[uint16]*net.TCPListener{}}
	run.record.Ports = map[uint16]uint16{}
	for _, port := range ports {
		if network == inside.Hosts {
			if err := set.share(port); err != nil {
				return set, err
			}
			run.record.Ports[port] = port
			continue
		}
		l, err := set.publish(port)
		for tries := 0; err != nil && tries < maxPortTries; tries++ {
			l, err = set.publish(0)
		}
		if err != nil {
			return set, err
		}
		set.listeners[port] = l
		run.record.Ports[port] = portOf(l)
		run.runner.notifyf("the sandbox's port %d is at 127.0.0.1:%d", port, portOf(l))
	}
	return set, nil
}

// publish listens on a port of the host, or on any for 0. No connection reaches the listener before the port is marked.
func (set *portSet) publish(port uint16) (*net.TCPListener, error) {
	// A port that some service has must not be marked, even for a moment.
	trial, err := listenLocal(port)
	if err != nil {
		return nil, err
	}
	port = portOf(trial)
	trial.Close()

	mark, err := published.Mark(port)
	if err != nil {
		return nil, err
	}
	l, err := listenLocal(port)
	if err != nil {
		mark.Close()
		return nil, err
	}
	set.marks = append(set.marks, mark)
	return l, nil
}

// share marks a port on which the sandbox itself will listen.
func (set *portSet) share(port uint16) error {
	if err := checkUnused(port); err != nil {
		return err
	}
	mark, err := published.Mark(port)
	if err != nil {
		return advice.Wrap(err, "stop the other run that has this port, or change the spec's ports")
	}
	set.marks = append(set.marks, mark)
	return nil
}

// checkUnused is for a sandbox that shares the host's loopback, and so could reach whatever has the port.
func checkUnused(port uint16) error {
	for _, address := range []string{"127.0.0.1", "::1", ""} {
		l, err := net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(int(port))))
		if errors.Is(err, syscall.EADDRINUSE) {
			return advice.Errorf("stop what listens there, or change the spec's ports", "port %d is in use, and this sandbox would reach its server", port)
		} else if err == nil {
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
				defer func() { conn.Close(); <-open }()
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
	for _, mark := range set.marks {
		mark.Close()
	}
}
