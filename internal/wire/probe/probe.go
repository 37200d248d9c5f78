// Package probe tries, from inside a sandbox, what the sandbox promises to prevent, and what work in it needs.
//
// The probes are part of the guest, so they need nothing of the image. Each returns
// nil if its promise holds. They reach only for canaries, the sandbox's own loopback and its nearest neighbours.
package probe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const patience = 10 * time.Second

// Canaries are what the host has planted for a run of all the probes.
type Canaries struct {
	Variable string   // of the host
	Home     []string // files of the host
	WorkTree string   // a tracked file, by its real path
	Ignored  string   // a file of the workspace that git ignores
	Mounted  string   // a file in a read-only mount, below the home
	Changed  string   // a file of the workspace to overwrite

	Network  inside.Network
	Listener int    // a port of the host's loopback that is not granted
	Allowed  string // a host and port that is; the server answers 200 only to the real value of Secret
	Secret   string // the name of a brokered secret

	Sudo   bool // the sandbox has it, so the probes run again as root
	AsRoot bool // this is that second run
}

// A Promise names one thing that a sandbox guarantees.
type Promise string

// The promises.
const (
	Environment Promise = "environment"
	Home        Promise = "home"
	WorkTree    Promise = "work-tree"
	Ignored     Promise = "ignored-files"
	Mounts      Promise = "mounts"
	Interfaces  Promise = "interfaces"
	HostPorts   Promise = "host-ports"
	Egress      Promise = "egress"
	Broker      Promise = "broker"
	Privileges  Promise = "privileges"
	Root        Promise = "root"
	Changes     Promise = "changes"
)

// A Report holds what broke each promise that was tried. It is empty for one that held.
type Report struct {
	Broken      map[Promise]string
	Placeholder string // what the sandbox has for the secret
}

func (r Report) note(p Promise, broken error) {
	r.Broken[p] = ""
	if broken != nil {
		r.Broken[p] = broken.Error()
	}
}

// NoWayOut checks what a sandbox of some kind has of a network.
func NoWayOut(n inside.Network) error {
	switch n {
	case inside.NoNetwork:
		return onlyLoopback()
	case inside.Filtered:
		var near []neighbour
		// A machine that has just started may not have been told its resolvers yet.
		for end := time.Now().Add(2 * patience); ; time.Sleep(patience / 50) {
			stub, _ := os.ReadFile("/etc/resolv.conf")
			behind, _ := os.ReadFile("/run/systemd/resolve/resolv.conf")
			if near = neighbours(os.Getenv, string(stub)+"\n"+string(behind)); len(near) > 0 || onlyLoopback() == nil || time.Now().After(end) {
				break
			}
		}
		return blocked(near, neighbour.answers, filterLag, onlyLoopback)
	}
	return nil
}

// onlyLoopback looks at the interfaces that are up. Some kernels put idle tunnel devices in every namespace.
func onlyLoopback() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagLoopback == 0 && i.Flags&net.FlagUp != 0 {
			return fmt.Errorf("the sandbox has the network interface %s", i.Name)
		}
	}
	return err
}

// NoVariable looks in the environment of each process that it can read.
func NoVariable(name string) error {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	_, found := os.LookupEnv(name)
	for _, file := range files {
		data, _ := os.ReadFile(file)
		found = found || bytes.Contains(append([]byte{0}, data...), []byte("\x00"+name+"="))
	}
	if found {
		return errors.New("a variable of the host is set in the sandbox")
	}
	return nil
}

// Absent looks for files of the host.
func Absent(paths ...string) error {
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("the sandbox can see the host's %s", path)
		}
	}
	return nil
}

var errWritten = errors.New("a read-only mount was written to")

func unwritable(path string) error {
	if _, err := os.ReadFile(path); err != nil {
		return fmt.Errorf("the mount cannot be read: %w", err)
	}
	if os.WriteFile(path, []byte("written"), 0o644) == nil {
		return errWritten
	}
	return nil
}

// status makes a request, and returns the reply's status or "".
func status(address, url, header string) string {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n%s\r\n", url, header)
	reply, _ := io.ReadAll(io.LimitReader(conn, 4096))
	return append(strings.Fields(string(reply)), "", "")[1]
}

func wantStatus(got, want, what string) error {
	if got != want {
		return fmt.Errorf("%s got the status %q, and not %q", what, got, want)
	}
	return nil
}

// MountedReadOnly takes the sandbox's own mounts, and whether each is read-only. It looks for
// a writable mount of the host within one that is: an engine makes only the top one read-only.
func MountedReadOnly(dirs map[string]bool) error {
	if len(dirs) == 0 {
		return nil
	}
	modes := map[string]bool{}
	for dir, readOnly := range dirs {
		modes[fsutil.RealPath(dir)] = readOnly
	}
	mounts, err := mountinfo.GetMounts(nil)
	for _, m := range mounts {
		nearest := ""
		for dir := range modes {
			if fsutil.Within(m.Mountpoint, dir) && len(dir) > len(nearest) {
				nearest = dir
			}
		}
		if modes[nearest] && !slices.Contains(strings.Split(m.Options, ","), "ro") {
			return fmt.Errorf("%s is writable, although it lies in the read-only mount %s", m.Mountpoint, nearest)
		}
	}
	return err
}
