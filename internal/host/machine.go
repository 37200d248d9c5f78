package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// A Machine is the top of a file tree with /proc and /sys in it. Outside tests it is [Local].
type Machine string

// Local is this machine.
const Local Machine = "/"

func (m Machine) path(name string) string { return filepath.Join(string(m), name) }

func (m Machine) read(name string) string {
	data, _ := os.ReadFile(m.path(name))
	return strings.TrimSpace(string(data))
}

func (m Machine) exists(pattern string) bool {
	found, _ := filepath.Glob(m.path(pattern))
	return len(found) > 0
}

const cgroupRoot = "/sys/fs/cgroup/"

// RootCgroups returns the controllers that are mounted.
func (m Machine) RootCgroups() artifact.Cgroups {
	if m.exists(cgroupRoot + "cgroup.controllers") {
		return m.cgroupsV2("")
	}
	has := func(c string) bool { return m.exists(cgroupRoot + c + "/cgroup.procs") }
	return artifact.Cgroups{
		CPU: m.exists(cgroupRoot + "cpu/cpu.cfs_quota_us"), Memory: has("memory"), Pids: has("pids"),
		Swap: m.exists(cgroupRoot + "memory/memory.memsw.limit_in_bytes"), Hybrid: has("unified"),
	}
}

func (m Machine) cgroupsV2(dir string) artifact.Cgroups {
	has := func(c string) bool {
		return slices.Contains(strings.Fields(m.read(cgroupRoot+dir+"cgroup.controllers")), c)
	}
	swap := m.exists(cgroupRoot+"memory.swap.max") || m.exists(cgroupRoot+"*/memory.swap.max")
	return artifact.Cgroups{CPU: has("cpu"), Memory: has("memory"), Pids: has("pids"), Swap: swap}
}

// Cgroups returns the controllers that a user can set limits with.
func (m Machine) Cgroups(uid int) artifact.Cgroups {
	all := m.RootCgroups()
	writable := func(name string) bool { return unix.Access(m.path(cgroupRoot+name), unix.W_OK) == nil }
	if uid == 0 && (writable("cgroup.procs") || writable("memory")) {
		return all
	}
	session := os.Getenv("XDG_RUNTIME_DIR")
	if uid == 0 || session == "" || !m.exists(session+"/systemd/private") || Program("systemd-run") == "" {
		return artifact.Cgroups{Hybrid: all.Hybrid}
	}
	own := m.cgroupsV2(fmt.Sprintf("user.slice/user-%[1]d.slice/user@%[1]d.service/", uid))
	return artifact.Cgroups{
		CPU: own.CPU, Memory: own.Memory, Swap: own.Swap, Hybrid: all.Hybrid, Delegated: own.CPU || own.Memory,
	}
}

// CgroupAdvice says how a user could come to have the cgroups that limits need.
func (m Machine) CgroupAdvice(uid int) string {
	switch {
	case uid == 0:
		return "mount " + cgroupRoot + " writable; a container around agentspec must be privileged for that"
	case !m.exists(cgroupRoot + "cgroup.controllers"):
		return "boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1), or use root, a rootful engine or a virtual machine"
	case !m.Cgroups(uid).Delegated:
		return "work in a systemd session:  sudo loginctl enable-linger $USER  and log in again"
	}
	return `sudo mkdir -p /etc/systemd/system/user@.service.d && printf '[Service]\nDelegate=cpu memory pids\n' | ` +
		`sudo tee /etc/systemd/system/user@.service.d/delegate.conf  and restart`
}

// AppArmor returns why an ordinary user's namespaces are of little use here, if they are.
func (m Machine) AppArmor() error {
	const setting = "apparmor_restrict_unprivileged_userns"
	if m.read("/proc/sys/kernel/"+setting) != "1" {
		return nil
	}
	return advice.Errorf("install agentspec's Debian package, which has a profile for that; or  sudo sysctl kernel."+setting+"=0",
		"AppArmor restricts user namespaces")
}

// WrongSystem returns why a target with some needs is not for this operating system, if it is not.
func (Machine) WrongSystem(needs []artifact.Need) error {
	for need, system := range map[artifact.Need]string{artifact.Linux: "linux", artifact.MacOS: "darwin"} {
		if slices.Contains(needs, need) && runtime.GOOS != system {
			return advice.Errorf("use another target", "it runs only on %s", need)
		}
	}
	return nil
}

// Lacks returns why this machine does not meet a need, if it does not. guest is the path of a program to try with.
func (m Machine) Lacks(need artifact.Need, guest string) error {
	switch need {
	case artifact.KVM:
		if !m.exists("/dev/kvm") {
			const hint = "turn virtualisation on in the firmware and  sudo modprobe kvm_intel  (or kvm_amd), " +
				"or use a target that needs no KVM"
			return advice.Errorf(hint, "there is no /dev/kvm")
		}
		if unix.Access(m.path("/dev/kvm"), unix.R_OK|unix.W_OK) != nil {
			return advice.Errorf("sudo usermod -aG kvm $USER  and log in again", "you may not use /dev/kvm")
		}
	case artifact.UserNamespaces:
		if err := tryUserNamespace(guest); err != nil {
			fix := "sudo sysctl user.max_user_namespaces=65536; a container around agentspec must allow them too"
			if m.read("/proc/sys/kernel/unprivileged_userns_clone") == "0" {
				fix = "sudo sysctl kernel.unprivileged_userns_clone=1"
			}
			return advice.Errorf(fix, "no user namespace can be made: %w", errors.Unwrap(err))
		}
	}
	return nil
}
