// Package oci holds the targets that run an OCI bundle: gVisor, runc and crun
// directly, and containerd and Kata by way of containerd's shims.
package oci

import (
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/targets/internal/family"
)

const (
	configFile = "config.json"
	systemdRun = "systemd-run"
)

// A runtime is a program that runs bundles.
type runtime struct {
	target  plan.Target
	program string
}

var (
	gvisor     = runtime{"gvisor", "runsc"}
	runc       = runtime{"runc", "runc"}
	crun       = runtime{"crun", "crun"}
	containerd = runtime{"containerd", "ctr"}
	kata       = runtime{"kata", "ctr"}
)

// Runtimes returns the targets that need no daemon, strongest isolation first.
func Runtimes() []artifact.Target {
	var targets []artifact.Target
	tried := map[runtime]string{
		gvisor: "Debian 12's runsc 20221219, and a build of 2026-12-03",
		runc:   "runc 1.1.5 and 1.4.1",
		crun:   "crun 1.8.1",
	}
	least := map[runtime]string{runc: "1.1", crun: "1.4"} // These brought mounts that are read-only throughout.
	for _, r := range []runtime{gvisor, runc, crun} {
		targets = append(targets, artifact.Target{
			Name:        r.target,
			Table:       r.table(),
			RunForReal:  true,
			Bundles:     true,
			Overlays:    true,
			Inherit:     []string{"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"}, // systemd-run needs these.
			Tried:       tried[r],
			Programs:    []string{r.program},
			Least:       least[r],
			VersionArgs: []string{"--version"},
			Optional:    []string{systemdRun},
			Install:     family.Apt(r.program),
			Needs:       []artifact.Need{artifact.Linux, artifact.UserNamespaces},
			Lower:       r.lower,
			Bind:        r.bind,
		})
	}
	return targets
}

func (r runtime) table() artifact.Table {
	t := family.Container()
	t[plan.HostRoot] = artifact.Enforced("Read-only bind mounts")
	t[plan.Pids] = artifact.Enforced("A cgroup for root, and RLIMIT_NPROC for other users")
	if r == gvisor {
		t[plan.Files] = artifact.Enforced("gVisor serves only the mounts of config.json")
		t[plan.Network] = artifact.Enforced("gVisor's own network stack, with no device")
		t[plan.Syscalls] = artifact.Enforced("gVisor answers every system call in place of the host's kernel")
		t[plan.Pids] = artifact.Enforced("RLIMIT_NPROC inside gVisor")
	}
	return t
}

// commands returns the runtime's argument lists, with flags before each subcommand.
func (r runtime) commands(program, id string, flags ...string) artifact.Commands {
	if r == gvisor {
		// The default overlay differs between releases, and some keep its data inside the root.
		flags = append(flags, "--network=none", "--host-uds=none", "--overlay2=none")
	}
	with := func(args ...string) []string {
		return append(append([]string{program, "--root=state"}, flags...), args...)
	}
	return artifact.Commands{
		Start:   with("run", id),
		Stop:    with("kill", id, "KILL"),
		Cleanup: [][]string{with("delete", "--force", id)},
	}
}
