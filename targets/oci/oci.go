// Package oci holds the targets that run an OCI bundle directly: gVisor, runc and crun.
package oci

import (
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/targets/artifact"
)

const configFile = "config.json"

// A runtime is a program that runs bundles.
type runtime struct {
	target  plan.Target
	program string
}

var (
	gvisor = runtime{"gvisor", "runsc"}
	runc   = runtime{"runc", "runc"}
	crun   = runtime{"crun", "crun"}
)

// Targets returns the family, strongest isolation first.
func Targets() []artifact.Target {
	var targets []artifact.Target
	for _, r := range []runtime{gvisor, runc, crun} {
		targets = append(targets, artifact.Target{
			Name:    r.target,
			Program: r.program,
			Install: "on Debian or Ubuntu:  sudo apt-get install " + r.program,
			Table:   r.table(),
			Lower:   r.lower,
			Bind:    r.bind,
		})
	}
	return targets
}

func enforced(how string) artifact.Support { return artifact.Support{Enforced: true, How: how} }

func (r runtime) table() artifact.Table {
	t := artifact.Table{
		plan.Files:      enforced("A mount namespace with a root of its own"),
		plan.Network:    enforced("An empty network namespace"),
		plan.Privileges: enforced("The guest, user 0 in config.json, starts the command as an ordinary user of a nested user namespace"),
		plan.Syscalls:   enforced("A seccomp profile that denies by default"),
		plan.Mounts:     enforced("Bind mounts"),
		plan.Egress:     enforced("A proxy on the host, reached only through the guest's channel"),
		plan.Secrets:    enforced("The proxy swaps placeholders; a file is on a tmpfs"),
		plan.CPUs:       enforced("A cgroup; without one, the run is refused"),
		plan.Memory:     enforced("A cgroup; without one, the run is refused"),
		plan.Pids:       enforced("A cgroup for root, and RLIMIT_NPROC for other users"),
		plan.Time:       enforced("The runner stops the sandbox"),
	}
	if r == gvisor {
		t[plan.Files] = enforced("gVisor serves only the mounts of config.json")
		t[plan.Network] = enforced("gVisor's own network stack, with no device")
		t[plan.Syscalls] = enforced("gVisor answers every system call in place of the host's kernel")
		t[plan.Pids] = enforced("RLIMIT_NPROC inside gVisor")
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
	return artifact.Commands{Start: with("run", id), Stop: with("kill", id, "KILL"), Cleanup: with("delete", "--force", id)}
}
