package guest

import (
	"os"
	"syscall"
)

// On macOS no name has a listener of its own, so there is no port to share.

func sharePort(string, string, syscall.RawConn) error { return nil }

func shareWithServers(uint16) {}

func reportBinds(int) error { return errLinuxOnly }

func (*network) watchBinds() (*os.File, error) { return nil, errLinuxOnly }
