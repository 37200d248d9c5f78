package guest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

const (
	relaySocket = "@agentspec"
	// With no runner for this long, the sandbox ends.
	abandonedAfter = 15 * time.Minute
	relayPatience  = 10 * time.Second
)

// Listen is [Serve] for a runtime whose own standard streams cannot be the channel. It is
// reached by a [Relay], and by another if that one is cut off.
func Listen(args []string) (int, error) {
	g, err := newGuest(args)
	if err != nil {
		return 0, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: relaySocket})
	if err != nil {
		return 0, err
	}
	link := channel.NewLink()
	go channel.AcceptAll(listener.AcceptUnix, func(conn *net.UnixConn) {
		// A relay is started from outside, so it has no parent in the sandbox. The command's processes all do.
		pid := peer(conn)
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); !bytes.Contains(status, []byte("\nPPid:\t0\n")) {
			conn.Close()
			return
		}
		g.children.spare(pid)
		go link.Carry(conn)
	})
	go func() {
		for link.Silence() < abandonedAfter {
			time.Sleep(time.Minute)
		}
		os.Exit(channel.StatusFailure)
	}()
	return 0, g.serve(channel.Conn(link, link))
}

func peer(conn *net.UnixConn) (pid int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(cred.Pid)
			}
		})
	}
	return pid
}

// Relay joins its standard input and output to the guest that listens.
func Relay([]string) (int, error) {
	// The command may be the same user. This keeps it from the descriptors that carry the channel.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, err
	}
	conn, err := net.Dial("unix", relaySocket)
	for end := time.Now().Add(relayPatience); err != nil && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		conn, err = net.Dial("unix", relaySocket)
	}
	if err != nil {
		return 0, err
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		conn.Close()
	}()
	_, _ = io.Copy(os.Stdout, conn)
	return 0, nil
}
