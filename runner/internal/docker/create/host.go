package create

import (
	"maps"

	"github.com/moby/moby/api/types/container"
)

const (
	byName       = "containers reach each other by name, and the agent reaches their published ports on localhost"
	noPrivileges = "a container here is a sandbox with no privileges, in which root is only pretended; leave it out"
	noDevices    = "a container here has none of the host's devices; leave it out"
	noSharing    = "a container here shares no namespace with the host or with another container; leave it out"
	bySpec       = "the spec's target decides how a container is confined; leave it out"
	byLimits     = "the spec's limits bound each container"
	noDrivers    = "volumes here are plain directories with no driver or options; leave it out, or bind a directory of the workspace"
)

func (p *parser) hostFields() fields {
	h := &p.HostConfig
	all := fields{
		"AutoRemove":      into(&h.AutoRemove),
		"ConsoleSize":     checked(&h.ConsoleSize, checkConsoleSize),
		"NetworkMode":     into(&h.NetworkMode),
		"PortBindings":    p.readBindings,
		"PublishAllPorts": into(&h.PublishAllPorts),
		"Binds":           into(&h.Binds),
		"Tmpfs":           into(&h.Tmpfs),
		"Mounts":          each(maxMounts, p.readMount),
		"Init":            into(&h.Init), // The guest is always the first process.
		"ContainerIDFile": ignore,        // The client writes that file.
	}
	maps.Copy(all, refusedHostFields())
	maps.Copy(all, p.unusedHostFields())
	return all
}

// refusedHostFields would give a container more than a sandbox has.
func refusedHostFields() fields {
	// An empty list here asks for nothing to be masked.
	refuseList := func(v value) error { return v.errorf("is refused: %s", bySpec) }
	return fields{
		"Privileged":        refuse(noPrivileges),
		"CapAdd":            refuse(noPrivileges),
		"Capabilities":      refuse(noPrivileges),
		"Sysctls":           refuse(noPrivileges),
		"Devices":           refuse(noDevices),
		"DeviceCgroupRules": refuse(noDevices),
		"DeviceRequests":    refuse(noDevices),
		"PidMode":           refuse(noSharing),
		"UTSMode":           refuse(noSharing),
		"UsernsMode":        refuse(noSharing),
		"Cgroup":            refuse(noSharing),
		"IpcMode":           refuse(noSharing, "private", "shareable"),
		"CgroupnsMode":      refuse(noSharing, "private"),
		"SecurityOpt":       refuse(bySpec),
		"Runtime":           refuse(bySpec),
		"Annotations":       refuse(bySpec),
		"CgroupParent":      refuse(bySpec),
		"StorageOpt":        refuse(bySpec),
		"Isolation":         refuse(bySpec, "default"),
		"MaskedPaths":       refuseList,
		"ReadonlyPaths":     refuseList,
		"VolumeDriver":      refuse(noDrivers, "local"),
		"VolumesFrom":       refuse("give both containers a named volume instead"),
	}
}

// unusedHostFields are harmless and have no effect. Those that tests commonly inspect are kept.
func (p *parser) unusedHostFields() fields {
	h := &p.HostConfig
	unused := p.warnings.unused
	const noRestart = "a container that ends stays stopped"
	const ownLog = "the output is kept for  docker logs"
	all := fields{
		"RestartPolicy": fields{
			"Name":              unused(checked(&h.RestartPolicy.Name, checkRestart), noRestart, `"no"`),
			"MaximumRetryCount": into(&h.RestartPolicy.MaximumRetryCount),
		}.read,
		"LogConfig": fields{
			"Type":   unused(checked(&h.LogConfig.Type, checkWord), ownLog, `"json-file"`, `"local"`),
			"Config": unused(checked(&h.LogConfig.Config, checkLabels), ownLog),
		}.read,
		"ReadonlyRootfs":   unused(into(&h.ReadonlyRootfs), "the container can write to its own copy of the image"),
		"CapDrop":          unused(checked(&h.CapDrop, checkArguments), "a container has no real capabilities, and its root keeps the pretended ones"),
		"GroupAdd":         unused(checked(&h.GroupAdd, checkArguments), "a sandbox has one real user, who can reach all its files"),
		"Umask":            unused(into(&h.Umask), "set it in the command"),
		"ExtraHosts":       unused(checked(&h.ExtraHosts, checkArguments), byName),
		"Links":            unused(checked(&h.Links, checkArguments), "put both containers on a network, with aliases"),
		"Memory":           unused(into(&h.Memory), byLimits),
		"MemorySwap":       unused(into(&h.MemorySwap), byLimits, "-1"),
		"MemorySwappiness": unused(ignore, byLimits, "-1"),
		"NanoCpus":         unused(into(&h.NanoCPUs), byLimits),
		"CpuShares":        unused(into(&h.CPUShares), byLimits),
		"PidsLimit":        unused(into(&h.PidsLimit), byLimits, "-1"),
		"ShmSize":          unused(into(&h.ShmSize), byLimits),
		"Ulimits":          unused(into(&h.Ulimits), byLimits),
	}
	for _, name := range []string{"Dns", "DnsOptions", "DnsSearch"} {
		all[name] = unused(ignore, "the sandbox answers a container's look-ups itself")
	}
	for _, name := range []string{
		"MemoryReservation", "KernelMemory", "KernelMemoryTCP", "OomKillDisable", "OomScoreAdj", "DiskQuota",
		"CpuPeriod", "CpuQuota", "CpuRealtimePeriod", "CpuRealtimeRuntime", "CpusetCpus", "CpusetMems", "CpuCount", "CpuPercent",
		"BlkioWeight", "BlkioWeightDevice", "BlkioDeviceReadBps", "BlkioDeviceWriteBps", "BlkioDeviceReadIOps", "BlkioDeviceWriteIOps",
		"IOMaximumIOps", "IOMaximumBandwidth",
	} {
		all[name] = unused(ignore, byLimits)
	}
	return all
}

func checkRestart(name container.RestartPolicyMode) error {
	return container.ValidateRestartPolicy(container.RestartPolicy{Name: name})
}
