// Package published knows which of this machine's ports lead into a sandbox, so that no secret is sent to one.
//
// A run claims a port with a Unix socket that is named after it. The name does not depend on the workspace or the
// state directory, and a claim ends with its process. A run claims a port before anything listens there, and the
// proxy asks after it has connected, so a run that starts in between is not missed.
package published

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// claimAddress returns the name of a port's claim. On Linux it is abstract: like the port, it belongs to the
// network namespace and is the same for all users. Elsewhere it is a file, and tells only of this user's runs.
func claimAddress(port uint16) *net.UnixAddr {
	if runtime.GOOS == "linux" {
		return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@agentspec/port/%d", port)}
	}
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/tmp/agentspec-%d-port-%d", os.Getuid(), port)}
}

// Claim says that a port leads into a sandbox, until the result is closed. It fails if the port has a claim already.
func Claim(port uint16) (io.Closer, error) {
	address := claimAddress(port)
	if runtime.GOOS != "linux" && !IsClaimed(port) {
		_ = os.Remove(address.Name) // a killed run leaves its file; if it cannot be removed, the next step says so
	}
	claim, err := net.ListenUnix("unix", address)
	if err != nil {
		return nil, fmt.Errorf("cannot claim port %d as a sandbox's: %w", port, err)
	}
	go channel.AcceptAll(claim.AcceptUnix, func(conn *net.UnixConn) { conn.Close() })
	return claim, nil
}

// IsClaimed reports whether a port leads into a sandbox. If that cannot be told, it says yes.
func IsClaimed(port uint16) bool {
	conn, err := net.DialUnix("unix", nil, claimAddress(port))
	if err != nil {
		return !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.ENOENT)
	}
	conn.Close()
	return true
}
