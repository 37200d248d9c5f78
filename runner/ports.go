package runner

import (
	"errors"
	"net"
	"strconv"
	"syscall"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

const maxPortConnections = 256

// A portSet is the spec's ports on the host's loopback, by the sandbox's numbers.
type portSet map[uint16]*net.TCPListener

func listenLocal(port uint16) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
}

func portOf(l *net.TCPListener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

// openPorts takes the same number for each port if that is free, and else any.
func (run *Run) openPorts(ports []uint16, network inside.Network) (set portSet, err error) {
	set, run.record.Ports = portSet{}, map[uint16]uint16{}
	for _, port := range ports {
		if network == inside.Hosts {
			if err := checkUnused(port); err != nil {
				return set, err
			}
			run.record.Ports[port] = port
			continue
		}
		l, err := listenLocal(port)
		if err != nil {
			if l, err = listenLocal(0); err != nil {
				return set, err
			}
		}
		set[port], run.record.Ports[port] = l, portOf(l)
		run.runner.notifyf("the sandbox's port %d is at 127.0.0.1:%d", port, portOf(l))
	}
	return set, nil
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

func (set portSet) serve(g sandbox.Guest) {
	open := make(chan struct{}, maxPortConnections)
	for port, l := range set {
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

func (set portSet) close() {
	for _, l := range set {
		l.Close()
	}
}
