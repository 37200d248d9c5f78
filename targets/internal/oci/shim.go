package oci

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
	"github.com/agentspec/agentspec/targets/internal/seccomp"
)

const (
	kataShim      = "containerd-shim-kata-v2"
	kataMemory    = 2 << 30
	minKataMemory = 256 << 20
	kataParameter = "${kata}" // This stands for the directory in which Kata is installed.
)

// Shims returns the targets whose bundles containerd runs.
func Shims() []artifact.Target {
	plain := artifact.Target{
		Name:       containerd.target,
		Table:      family.Container(),
		RunForReal: true,
		Tried:      "containerd 1.6.20 and 2.4.2, with runc 1.4.1",
		Programs:   []string{containerd.program},
		Install:    family.Apt("containerd"),
		Least:      "1.6",
		Needs:      []artifact.Need{artifact.Linux},
		Inherit:    []string{"CONTAINERD_ADDRESS"},
		Lower:      containerd.lowerShim,
		Inspect:    inspectContainerd,
		Bind:       containerd.bindShim,
	}
	vm := plain
	vm.Name = kata.target
	vm.Table = kataTable()
	vm.Lower = kata.lowerShim
	vm.Bind = kata.bindShim
	vm.RunForReal = false
	vm.Tried = "Its bundle and argument lists ran through containerd, with runc in the place of Kata's shim"
	vm.Programs = []string{kata.program, kataShim}
	vm.Install = "install containerd and a kata-static release from github.com/kata-containers/kata-containers, " +
		"and link /opt/kata/runtime-rs/bin/" + kataShim + " into /usr/local/bin"
	vm.Check = func(p *plan.Plan) diag.List { return family.CheckMemory(p, kata.target, minKataMemory) }
	vm.Needs = []artifact.Need{artifact.Linux, artifact.KVM}
	return []artifact.Target{plain, vm}
}

func kataTable() artifact.Table {
	t := family.Container()
	t[plan.Files] = artifact.Enforced("A virtual machine that shares only the mounts of config.json")
	t[plan.Network] = artifact.Enforced("A virtual machine in an empty network namespace")
	t[plan.Syscalls] = artifact.Enforced("The machine's own kernel. " +
		"Kata drops the seccomp profile by default; an annotation asks it not to")
	t[plan.Mounts] = artifact.Enforced("virtio-fs")
	t[plan.Writable] = artifact.Enforced("virtio-fs")
	t[plan.CPUs] = artifact.Enforced("The machine's size, and a cgroup in it")
	t[plan.Memory] = t[plan.CPUs]
	t[plan.Pids] = artifact.Unsupported("Kata drops the pids cgroup")
	return t
}

func inspectContainerd(ask artifact.Ask) (artifact.Engine, error) {
	out, err := ask("--connect-timeout=2s", "version")
	if _, server, ok := strings.Cut(out, "Server:"); ok && err == nil && len(strings.Fields(server)) > 1 {
		version := strings.Fields(server)[1]
		return artifact.Engine{Name: "containerd " + version, Version: version}, nil
	}
	const hint = "start it with  sudo systemctl start containerd  and be a user who may open its socket, " +
		"or name another in CONTAINERD_ADDRESS"
	return artifact.Engine{}, advice.Errorf(hint, "containerd does not answer: %v", err)
}

func (r runtime) shimCommands(program, id, dir, kataConfig string) artifact.Commands {
	with := func(args ...string) []string { return append([]string{program, "--namespace=agentspec"}, args...) }
	start := with("run", "--rm", "--fifo-dir="+dir+"/fifo", "--config="+configFile)
	if r == kata {
		start = append(start, "--runtime=io.containerd.kata.v2")
	}
	if kataConfig != "" {
		start = append(start, "--runtime-config-path="+kataConfig)
	}
	return artifact.Commands{
		Start:   append(start, id),
		Stop:    with("task", "kill", "--signal=SIGKILL", id),
		Cleanup: [][]string{with("task", "delete", "--force", id), with("container", "delete", id)},
	}
}

// kataConfig returns the file that selects a hypervisor, in the installation that holds shim. It is empty for the default.
func kataConfig(shim string, hypervisor plan.Hypervisor) (string, error) {
	const defaults = "/share/defaults/kata-containers/"
	name := strings.Replace(string(hypervisor), "cloud-hypervisor", "clh", 1)
	prefix, rust := strings.CutSuffix(path.Dir(path.Dir(shim)), "/runtime-rs")
	switch {
	case hypervisor == "":
		return "", nil
	case rust && name == "dragonball":
		return prefix + defaults + "runtime-rs/configuration-dragonball.toml", nil
	case rust:
		return prefix + defaults + "runtime-rs/configuration-" + name + "-runtime-rs.toml", nil
	case name == "dragonball":
		return "", advice.Errorf("link Kata's runtime-rs/bin/"+kataShim+" into /usr/local/bin, or choose another vm.hypervisor",
			"%s is Kata's Go runtime, which has no dragonball", shim)
	}
	return prefix + defaults + "configuration-" + name + ".toml", nil
}

// kataSize always names both limits, from which Kata sizes the machine. Without one it has a single core, or almost no memory.
func kataSize(l plan.Limits) *specs.LinuxResources {
	quota := int64(cmp.Or(l.CPUs, plan.MachineCPUs) * cpuPeriod)
	return &specs.LinuxResources{
		CPU:    &specs.LinuxCPU{Quota: &quota, Period: new(uint64(cpuPeriod))},
		Memory: &specs.LinuxMemory{Limit: new(int64(cmp.Or(l.Memory, kataMemory)))},
	}
}

func (r runtime) lowerShim(run *artifact.Run) (map[string][]byte, error) {
	config := r.config(run)
	hypervisor := run.VM.Hypervisor
	config.Linux.CgroupsPath = "/" + artifact.IDParameter
	run.VM = plan.VM{}
	if r == kata {
		run.VM.Hypervisor = hypervisor
		config.Annotations = map[string]string{"io.katacontainers.config.runtime.disable_guest_seccomp": "false"}
		config.Linux.Resources = kataSize(run.Limits)
		config.Linux.Seccomp.Syscalls = append(config.Linux.Seccomp.Syscalls, seccomp.Absent())
	}
	file, err := kataConfig(kataParameter+"/runtime-rs/bin/"+kataShim, run.VM.Hypervisor)
	if err != nil {
		return nil, err
	}
	run.Commands = r.shimCommands(r.program, artifact.IDParameter, artifact.DirParameter, file)
	return configFiles(config)
}

func (r runtime) bindShim(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	var config specs.Spec
	if err := json.Unmarshal(a.Files[configFile], &config); err != nil {
		return nil, err
	}
	file, err := kataConfig(h.Programs[kataShim], a.Run.VM.Hypervisor)
	if err != nil {
		return nil, err
	}
	launch := &artifact.Launch{
		Commands: r.shimCommands(h.Program(r.program), h.ID, h.Dir, file),
		Entries:  []artifact.Entry{{Path: artifact.RootDir}},
		// The root cannot be an overlay: runc refuses a mount at "/", and a machine's root is one shared directory.
		CopyRoot: true,
	}
	bindMounts(&config, a.Run, h, launch)
	r.keepNoExec(config.Mounts, h, launch)
	// containerd copies config.json to a bundle of its own.
	config.Root.Path = path.Join(h.Dir, config.Root.Path)
	config.Linux.CgroupsPath = "/" + h.ID
	for i, m := range config.Mounts {
		if m.Type == "bind" && !path.IsAbs(m.Source) {
			config.Mounts[i].Source = path.Join(h.Dir, m.Source)
		}
	}
	if r == kata {
		config.Process.User = specs.User{UID: uint32(h.UID), GID: uint32(h.GID)}
		if h.UID != 0 {
			// A user other than 0 has no use for CAP_SETFCAP, and keeps a capability across exec only if that is ambient.
			kept := []string{"CAP_NET_ADMIN"}
			config.Process.Capabilities = &specs.LinuxCapabilities{
				Bounding: kept, Effective: kept, Permitted: kept, Inheritable: kept, Ambient: kept,
			}
			// A runtime may give a tmpfs the mode of its mount point, so the guest has to own it.
			own := slices.IndexFunc(config.Mounts, func(m specs.Mount) bool { return m.Destination == inside.GuestDir })
			config.Mounts[own].Options = append(config.Mounts[own].Options, fmt.Sprint("uid=", h.UID), fmt.Sprint("gid=", h.GID))
		}
	} else {
		launch.Unenforced = dropUnenforceable(config.Linux, a.Run.Limits, h.RootCgroups, h.UID)
		config.Linux.UIDMappings[0].HostID = uint32(h.UID)
		config.Linux.GIDMappings[0].HostID = uint32(h.GID)
	}
	data, err := fsutil.JSON(config)
	launch.Entries = append(launch.Entries, artifact.Entry{Path: configFile, Data: data})
	return launch, err
}
