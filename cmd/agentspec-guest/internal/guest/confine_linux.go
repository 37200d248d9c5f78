package guest

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// enclose readies the command's user, and has attr make its namespace. It returns the user's name.
func (g *guest) enclose(p channel.Process, attr *syscall.SysProcAttr) (string, error) {
	if g.flat {
		// The command is the guest's own user. This keeps it from the guest's memory, variables and log.
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return "", err
		}
		user, err := setUpUser("/", fmt.Sprint(os.Getuid(), ":", os.Getgid()), p.Home, p.Places, !p.Beside)
		return user.name, err
	}
	user, err := setUpUser("/", p.User, p.Home, p.Places, !p.Again)
	if err != nil {
		return "", err
	}
	if p.AsRoot {
		user = rootUser
		// apt would check that it really has become another user.
		if err := os.WriteFile(inside.AptConfig, []byte(`APT::Sandbox::User "root";`+"\n"), 0o644); err != nil {
			return "", err
		}
	}
	if err := shareProcessLimit(p); err != nil {
		return "", err
	}
	attr.Cloneflags, attr.AmbientCaps = unix.CLONE_NEWUSER, enterCapabilities()
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: user.uid, HostID: os.Getuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: user.gid, HostID: os.Getgid(), Size: 1}}
	return user.name, nil
}

var rootUser = user{name: "root"}

// confine takes every privilege from the calling thread, except those that root has over its own files.
func confine(p channel.Process) error {
	dumpNoCores()
	if p.AsRoot && p.Service != nil {
		return confineServiceRoot(p)
	}
	if p.AsRoot && p.Beside {
		return confineLiveRoot(p)
	}
	if p.AsRoot {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		return restrictSyscalls(namespaceRefusals, pretended)
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("cannot give up privileges: %w", err)
	}
	if err := restrictSyscalls(refusals, nil); err != nil {
		return fmt.Errorf("cannot give up privileges: %w", err)
	}
	return limitProcesses(p)
}

func limitProcesses(p channel.Process) error {
	if p.Pids == 0 {
		return nil
	}
	// Set here and not by the runtime, the limit counts this user namespace alone.
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return fmt.Errorf("cannot read the limit on processes: %w", err)
	}
	n := min(p.Pids, limit.Max)
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: n, Max: n}); err != nil {
		return fmt.Errorf("cannot limit processes: %w", err)
	}
	return nil
}

// shareProcessLimit makes the limit count the processes of all commands together, although each has a user namespace
// of its own. Linux holds the parent of a new namespace to the limit that its maker had. Where the guest has no
// namespace to itself, that would count processes of the host too, and a cgroup or gVisor does the job.
func shareProcessLimit(p channel.Process) error {
	if !p.SharesPids || p.Pids == 0 {
		return nil
	}
	mapping, _ := os.ReadFile("/proc/self/uid_map") // Without it, there is no namespace.
	if fields := strings.Fields(string(mapping)); len(fields) != 3 || fields[2] != "1" {
		return nil
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return err
	}
	limit.Cur = min(p.Pids, limit.Max)
	return unix.Setrlimit(unix.RLIMIT_NPROC, &limit)
}

// dumpNoCores keeps a crash from leaving a core file in the workspace. A shell has this limit, but an engine's daemon hands
// down none. The command may raise it again. If this fails, the limit stays as it was, which is safe.
func dumpNoCores() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_CORE, &limit) == nil {
		limit.Cur = 0
		_ = unix.Setrlimit(unix.RLIMIT_CORE, &limit)
	}
}

// shareRoot lets the other processes of this user namespace follow /proc/PID/root of this one, as the [ttyLink] needs.
// gVisor asks for the right to trace, where Linux does not. If this fails, they cannot open /dev/tty.
func shareRoot() { _ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) }

// enterCapabilities is what [Enter] needs in order to empty the bounding set,
// which is full in a new user namespace. gVisor cannot hand a capability across
// exec; there the set stays, and no_new_privs keeps anything from drawing on it.
func enterCapabilities() []uintptr {
	if unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_IS_SET, unix.CAP_SETPCAP, 0, 0) != nil {
		return nil
	}
	return []uintptr{unix.CAP_SETPCAP}
}

func dropCapabilities() error {
	if enterCapabilities() != nil {
		for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, c, 0, 0, 0) == nil; c++ {
			// Where the runtime has emptied the set, it has left no right to drop from it either.
			if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, c, 0, 0, 0); held == 0 {
				continue
			}
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); err != nil {
				return err
			}
		}
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}
