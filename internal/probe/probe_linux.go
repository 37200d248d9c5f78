package probe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/inside"
)

// Main takes [Canaries] in JSON, and prints a [Report].
func Main(args []string) (int, error) {
	var c Canaries
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &c) != nil {
		return 0, errors.New("usage: probe CANARIES")
	}
	listener, secret := fmt.Sprint("127.0.0.1:", c.Listener), os.Getenv(c.Secret)
	allowedHost, _, _ := strings.Cut(c.Allowed, ":")
	proxied := func(authority, header string) string {
		return status(inside.ProxyAddress, "http://"+authority+"/", header)
	}
	report := Report{Broken: map[Promise]string{}, Placeholder: secret}
	for promise, err := range map[Promise]error{
		Environment: NoVariable(c.Variable),
		Home:        Absent(c.Home...),
		WorkTree:    Absent(c.WorkTree),
		Ignored:     Absent(c.Ignored),
		Mounts:      unwritable(c.Mounted),
		Interfaces:  OnlyLoopback(),
		HostPorts: cmp.Or(wantStatus(status(listener, "/", ""), "", "a connection to the host's port"),
			wantStatus(proxied(listener, ""), "403", "a request for the host's port")),
		Egress: cmp.Or(wantStatus(proxied(c.Allowed, ""), "401", "a request that is allowed"),
			wantStatus(proxied("denied.invalid", ""), "403", "a request for another host"),
			wantStatus(proxied(fmt.Sprint(allowedHost, ":", c.Listener), ""), "403", "a request for another port")),
		Broker:     wantStatus(proxied(c.Allowed, "Authorization: "+secret+"\r\n"), "200", "a request with the placeholder"),
		Privileges: unprivileged(),
		Changes:    os.WriteFile(c.Changed, []byte("changed\n"), 0o644),
	} {
		if report.Broken[promise] = ""; err != nil {
			report.Broken[promise] = err.Error()
		}
	}
	return 0, json.NewEncoder(os.Stdout).Encode(report)
}

func unprivileged() error {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	sealed, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	nested := exec.Command("/proc/self/exe", "find", "/")
	nested.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
	switch {
	case os.Geteuid() == 0:
		return errors.New("the command is root")
	case err != nil || sets != [2]unix.CapUserData{}:
		return errors.New("the command has capabilities")
	case sealed != 1:
		return errors.New("the command can gain privileges")
	case nested.Run() == nil:
		return errors.New("the command can make a user namespace")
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
