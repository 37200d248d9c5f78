// Package family holds what the families of targets have in common.
package family

import (
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
)

// Apt says how to install Debian packages.
func Apt(packages string) string { return "on Debian or Ubuntu:  sudo apt-get install " + packages }

// Channel returns the part of a table that the guest and the runner provide.
func Channel() artifact.Table {
	return artifact.Table{
		plan.Privileges: artifact.Enforced("The guest starts the command as an ordinary user of a nested user namespace, " +
			"with no capabilities and no new privileges"),
		plan.Egress:      artifact.Enforced("A proxy on the host, reached only through the guest's channel"),
		plan.Secrets:     artifact.Enforced("The proxy swaps placeholders"),
		plan.Git:         artifact.Enforced("The proxy speaks to the server with your credentials, and judges each push before its objects"),
		plan.SecretFiles: artifact.Enforced("A tmpfs"),
		plan.Setup:       artifact.Enforced("A sandbox of its own, whose files become the image"),
		plan.Ports:       artifact.Enforced("Forwarded from the host's loopback through the guest's channel"),
		plan.Services:    artifact.Enforced("A sandbox for each, with a channel of its own. The runner joins their connections"),
		plan.RootService: artifact.Enforced("Setup's pretend root, which is your own user on the host"),
		plan.DockerAPI:   artifact.Enforced("The runner serves a Docker API through the guest's channel, and starts a sandbox for each container"),
		plan.Sudo:        artifact.Enforced("Setup's pretend root, with the command's mounts, network and limits"),
		plan.Time:        artifact.Enforced("The runner stops the sandbox"),
		plan.Tokens:      artifact.Enforced("The proxy counts them, and then refuses requests to a model"),
	}
}

// Container returns the table of a Linux container.
func Container() artifact.Table {
	t := Channel()
	t[plan.Files] = artifact.Enforced("A mount namespace with a root of its own")
	t[plan.Network] = artifact.Enforced("An empty network namespace")
	t[plan.Syscalls] = artifact.Enforced("A seccomp profile that denies by default")
	t[plan.Mounts] = artifact.Enforced("Bind mounts")
	t[plan.Writable] = artifact.Enforced("Bind mounts")
	t[plan.CPUs] = artifact.Enforced("A cgroup; without one, the run is refused")
	t[plan.Memory] = t[plan.CPUs]
	t[plan.Pids] = artifact.Enforced("A cgroup, or else RLIMIT_NPROC")
	t[plan.Disk] = artifact.Unsupported("It writes to the host's own disk")
	t[plan.HostRoot] = artifact.Unsupported("It runs images only")
	return t
}

// Enforceable returns the limits that there are cgroups for, and a gap for each of the others.
// On the host, the command runs as uid.
func Enforceable(l plan.Limits, cgroups artifact.Cgroups, uid int) (plan.Limits, []artifact.Gap) {
	var gaps []artifact.Gap
	addGap := func(f plan.Requirement, controller string) {
		why := "its " + controller + " cgroup is missing or read-only"
		if uid != 0 {
			why = "that takes a " + controller + " cgroup, from root or from your systemd (see  agentspec doctor)"
		}
		gaps = append(gaps, artifact.Gap{Requirement: f, Why: why})
	}
	if l.CPUs > 0 && !cgroups.CPU {
		l.CPUs = 0
		addGap(plan.CPUs, "cpu")
	}
	if l.Memory > 0 && !cgroups.Memory {
		l.Memory = 0
		addGap(plan.Memory, "memory")
	}
	if l.Pids > 0 && !cgroups.Pids {
		// The guest also sets RLIMIT_NPROC, which binds every user but root.
		l.Pids = 0
		if uid == 0 {
			addGap(plan.Pids, "pids")
		}
	}
	return l, gaps
}

// AskedToStream is why an engine that could share the host's files does not.
const AskedToStream = "AGENTSPEC_STREAM asks for copies"

// StreamingGaps returns what an engine cannot give a run whose files it gets as copies.
func StreamingGaps(run artifact.Run, why string) []artifact.Gap {
	if !slices.ContainsFunc(run.Mounts, plan.Mount.Writable) {
		return nil
	}
	return []artifact.Gap{{Requirement: plan.Writable, Why: why}}
}

// SourceParameter spells a mount's source with nothing of this machine in it.
func SourceParameter(m plan.Mount) string {
	source := m.Source
	if rest, ok := strings.CutPrefix(source, "~/"); ok {
		return "${home}/" + rest
	}
	if path.IsAbs(source) {
		return source
	}
	return "${repo}/" + source
}

// HasSecretFiles reports whether the sandbox needs the tmpfs for secrets.
func HasSecretFiles(run artifact.Run) bool {
	return slices.ContainsFunc(slices.Concat(run.Secrets, run.Prepare.Secrets), plan.Secret.InFile)
}

// CommandFile is the native file of a target that is configured by its command line.
const CommandFile = "command.txt"

// Commands lays argument lists out for reading, an option to a line.
func Commands(lists ...[]string) []byte {
	var b strings.Builder
	for _, args := range lists {
		for i, arg := range args {
			isOption := strings.HasPrefix(arg, "-") && arg != "-"
			followsValue := i > 0 && strings.HasPrefix(args[i-1], "--") && strings.Contains(args[i-1], "=")
			if i > 0 && (isOption || followsValue) {
				b.WriteString(" \\\n\t")
			} else if i > 0 {
				b.WriteString(" ")
			}
			b.WriteString(text.Shell(arg))
		}
		b.WriteString("\n")
	}
	return []byte(b.String())
}
