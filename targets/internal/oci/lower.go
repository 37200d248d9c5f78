package oci

import (
	"math"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
	"github.com/agentspec/agentspec/targets/internal/seccomp"
)

const (
	cpuPeriod = 100_000 // The period is in microseconds.

	recursivelyReadOnly = "rro" // "ro" alone leaves the mounts below a directory writable.
)

// hostPaths is all that image "host" takes from the host: programs, libraries,
// and of /etc only what they need in order to work. An entry may be a glob.
var hostPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release", "/etc/protocols", "/etc/services",
	"/etc/fonts", "/etc/groff", "/etc/java-*", "/etc/manpath.config", "/etc/maven/logging",
	"/etc/maven/m2.conf", "/etc/mime.types", "/etc/chromium.d",
}

func (r runtime) lower(run *artifact.Run) (map[string][]byte, error) {
	if run.Image.Kind == plan.HostImage {
		run.HostPaths = hostPaths
	}
	run.Commands = r.commands(r.program, artifact.IDParameter)
	run.VM = plan.VM{}
	return configFiles(r.config(run))
}

func configFiles(config specs.Spec) (map[string][]byte, error) {
	data, err := fsutil.JSON(config)
	return map[string][]byte{configFile: data}, err
}

func (r runtime) config(run *artifact.Run) specs.Spec {
	// Mapping a user to 0 of the parent namespace takes CAP_SETFCAP. With CAP_NET_ADMIN the guest adds addresses to
	// the loopback, and it gives that up before it reads anything. The command gets neither.
	guestCapabilities := []string{"CAP_NET_ADMIN", "CAP_SETFCAP"}
	config := specs.Spec{
		Version:  "1.0.2",
		Hostname: inside.Hostname,
		Root:     &specs.Root{Path: artifact.RootDir},
		Process: &specs.Process{
			Args:            []string{inside.Guest, "serve"},
			Env:             []string{"GOMAXPROCS=2", "HOME=/"},
			Cwd:             "/",
			NoNewPrivileges: true,
			Capabilities: &specs.LinuxCapabilities{
				Bounding: guestCapabilities, Effective: guestCapabilities, Permitted: guestCapabilities,
			},
		},
		Mounts: r.mounts(run),
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			},
			Resources: r.resources(run.Limits),
		},
	}
	if r == gvisor {
		config.Process.Args = append(config.Process.Args, channel.OwnDiscipline)
		if n := uint64(run.Limits.Pids); n > 0 {
			config.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NPROC", Soft: n, Hard: n}}
		}
		return config
	}
	confine(config.Linux)
	if r != kata { // Kata's files come by virtio-fs with the host's ids, so it has no user namespace.
		config.Linux.Namespaces = append(config.Linux.Namespaces,
			specs.LinuxNamespace{Type: specs.UserNamespace}, specs.LinuxNamespace{Type: specs.CgroupNamespace})
		config.Linux.UIDMappings = []specs.LinuxIDMapping{{Size: 1}}
		config.Linux.GIDMappings = []specs.LinuxIDMapping{{Size: 1}}
	}
	return config
}

// confine adds what gVisor, being a kernel of its own, neither needs nor reads.
func confine(linux *specs.Linux) {
	linux.Sysctl = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
	linux.ReadonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	linux.MaskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/cmdline", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/kpagecgroup",
		"/proc/kpagecount", "/proc/kpageflags", "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/slabinfo",
		"/proc/timer_list", "/proc/vmallocinfo", "/sys/devices/virtual/dmi", "/sys/devices/virtual/powercap", "/sys/firmware",
	}
	linux.Seccomp = seccomp.Profile()
}

func (r runtime) resources(l plan.Limits) *specs.LinuxResources {
	var res specs.LinuxResources
	if l.CPUs > 0 {
		res.CPU = &specs.LinuxCPU{Quota: new(int64(math.Round(l.CPUs * cpuPeriod))), Period: new(uint64(cpuPeriod))}
	}
	if l.Memory > 0 {
		res.Memory = &specs.LinuxMemory{Limit: new(int64(l.Memory)), Swap: new(int64(l.Memory))}
	}
	// Around gVisor, a pids cgroup would count its host threads and not the command's.
	if l.Pids > 0 && r != gvisor && r != kata {
		res.Pids = &specs.LinuxPids{Limit: new(l.Pids)}
	}
	return nilIfEmpty(&res)
}

func nilIfEmpty(res *specs.LinuxResources) *specs.LinuxResources {
	if res == nil || res.CPU == nil && res.Memory == nil && res.Pids == nil {
		return nil
	}
	return res
}

func (r runtime) bindMount(destination, source string, mode plan.Mode) specs.Mount {
	options := []string{"rbind", string(mode), "nosuid", "nodev"}
	if mode == plan.ReadOnly && r != gvisor && r != kata {
		options = append(options, recursivelyReadOnly)
	}
	return specs.Mount{Destination: destination, Type: "bind", Source: source, Options: options}
}

func virtualMount(destination, kind string, options ...string) specs.Mount {
	return specs.Mount{Destination: destination, Type: kind, Source: kind, Options: append([]string{"nosuid"}, options...)}
}

// mounts lists the run's binds last, in their order.
func (r runtime) mounts(run *artifact.Run) []specs.Mount {
	mounts := []specs.Mount{
		virtualMount("/proc", "proc", "nodev", "noexec"),
		virtualMount("/sys", "sysfs", "nodev", "noexec", "ro"),
		virtualMount("/dev", "tmpfs", "mode=755"),
		virtualMount("/dev/pts", "devpts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"),
		virtualMount("/dev/shm", "tmpfs", "nodev", "mode=1777"),
	}
	if family.HasSecretFiles(*run) {
		mounts = append(mounts, virtualMount(inside.SecretsDir, "tmpfs", "nodev", "noexec", "mode=1777"))
	}
	for _, p := range run.HostPaths {
		mounts = append(mounts, r.bindMount(p, p, plan.ReadOnly))
	}
	// As a mount point, the guest's directory cannot be renamed or replaced.
	mounts = append(mounts, virtualMount(inside.GuestDir, "tmpfs", "nodev", "mode=1777"))
	mounts = append(mounts, r.bindMount(inside.Guest, artifact.GuestFile, plan.ReadOnly))
	for _, b := range run.Binds("", family.SourceParameter) {
		mode := plan.ReadWrite
		if b.ReadOnly {
			mode = plan.ReadOnly
		}
		mounts = append(mounts, r.bindMount(b.Path, b.Source, mode))
	}
	return mounts
}
