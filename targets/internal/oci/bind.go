package oci

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/targets/internal/family"
)

func (r runtime) bind(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	var config specs.Spec
	if err := json.Unmarshal(a.Files[configFile], &config); err != nil {
		return nil, err
	}
	launch := &artifact.Launch{Entries: []artifact.Entry{{Path: artifact.RootDir}}}
	if h.Standalone != nil && h.Cgroups.Delegated {
		h.Cgroups = artifact.Cgroups{}
	}
	launch.Unenforced = dropUnenforceable(config.Linux, a.Run.Limits, h.Cgroups, h.UID)
	scope := r.delegate(config.Linux, h)
	bindMounts(&config, a.Run, h, launch)
	r.keepNoExec(config.Mounts, h, launch)
	if r == gvisor {
		shareHostMounts(&config)
	}

	var steps []string
	if h.Standalone != nil {
		config.Process.Args = append([]string{inside.Guest}, h.Standalone...)
		if r == crun && h.Cgroups.Hybrid {
			launch.Warnings = append(launch.Warnings,
				"this host mounts both cgroup versions, where crun by itself refuses to start; a bundle for runc works")
		}
	} else {
		steps = r.steps(a.Run, h)
	}
	// In a stage's user namespace the caller is already 0.
	if r != gvisor && len(steps) == 0 {
		config.Linux.UIDMappings[0].HostID = uint32(h.UID)
		config.Linux.GIDMappings[0].HostID = uint32(h.GID)
	} else if r != gvisor && h.UID == 0 {
		config.Linux.GIDMappings[0].HostID = uint32(h.GID)
	}

	launch.Commands = r.commands(h.Program(r.program), h.ID, r.flags(h, config.Linux.Resources != nil)...)
	if r != gvisor && h.Standalone == nil { // The guest is on the host's kernel, so the runner can use its sockets.
		launch.HandsOver = true
		launch.Start = slices.Insert(launch.Start, len(launch.Start)-1, "--preserve-fds=1")
		config.Process.Args = append(config.Process.Args, channel.HandsOver)
	}
	launch.Start = slices.Concat(scope, inStage(h, steps, launch.Start))
	steps = slices.DeleteFunc(steps, func(step string) bool {
		return step == stage.OverlayRoot || strings.HasPrefix(step, stage.OverlayOption)
	})
	launch.Stop = inStage(h, steps, launch.Stop)
	if r == gvisor {
		// runsc kills the process ids in its state without checking whose they now are.
		steps = append(steps, stage.HideProcesses)
	}
	launch.Cleanup[0] = inStage(h, steps, launch.Cleanup[0])
	if h.UID == 0 { // Any other user's cgroups are in a scope, which systemd removes.
		launch.Cleanup = append(launch.Cleanup, []string{h.Guest, "stage", stage.RemoveCgroups, h.ID})
	}

	data, err := fsutil.JSON(config)
	launch.Entries = append(launch.Entries, artifact.Entry{Path: configFile, Data: data})
	return launch, err
}

func (r runtime) steps(run artifact.Run, h artifact.Host) []string {
	var steps []string
	if run.Image.Kind != plan.HostImage {
		steps = append(steps, stage.OverlayRoot)
	}
	// Newer releases pin a namespace by a mount in their state, which would outlive the run. Without root they make their own.
	if r == gvisor && h.UID == 0 {
		steps = append(steps, stage.OwnMounts)
	}
	for _, dir := range h.Overlays {
		steps = append(steps, stage.OverlayOption+dir)
	}
	if r == crun && h.Cgroups.Hybrid { // crun refuses to start on a host that mounts both versions of cgroups.
		steps = append(steps, stage.HideCgroup2)
	}
	return steps
}

func inStage(h artifact.Host, steps, command []string) []string {
	if len(steps) == 0 {
		return command
	}
	return slices.Concat([]string{h.Guest, "stage"}, steps, []string{"--"}, command)
}

func (r runtime) flags(h artifact.Host, cgroup bool) []string {
	var flags []string
	if h.UID != 0 && r != crun {
		flags = append(flags, "--rootless=true")
	}
	if !cgroup && r == gvisor {
		flags = append(flags, "--ignore-cgroups")
	}
	if r == gvisor && h.Standalone == nil {
		flags = append(flags, exclusiveMounts, rememberedFiles(h.MaxOpen))
	}
	if !cgroup && r == crun {
		flags = append(flags, "--cgroup-manager=disabled")
	}
	return flags
}

// dropUnenforceable removes the limits that there is no cgroup for, and names
// them. crun and runsc would accept such a limit and ignore it.
func dropUnenforceable(linux *specs.Linux, limits plan.Limits, cgroups artifact.Cgroups, uid int) []artifact.Gap {
	res := linux.Resources
	if res == nil {
		return nil
	}
	if res.Pids == nil {
		limits.Pids = 0 // This limit is enforced without a cgroup.
	}
	left, gaps := family.Enforceable(limits, cgroups, uid)
	if left.CPUs == 0 {
		res.CPU = nil
	}
	if left.Memory == 0 {
		res.Memory = nil
	} else if !cgroups.Swap {
		res.Memory.Swap = nil
	}
	if left.Pids == 0 {
		res.Pids = nil
	}
	linux.Resources = nilIfEmpty(res)
	return gaps
}

// delegate moves the limits to a scope of the user's systemd, where that is how
// they are to be had, and returns the command that starts the runtime in it.
func (r runtime) delegate(linux *specs.Linux, h artifact.Host) []string {
	res := linux.Resources
	if res == nil || !h.Cgroups.Delegated {
		return nil
	}
	scope := []string{
		h.Program(systemdRun), "--user", "--scope", "--quiet", "--collect", "--unit=" + h.ID, "--property=Delegate=yes",
	}
	if res.CPU != nil {
		scope = append(scope, fmt.Sprintf("--property=CPUQuota=%d%%", *res.CPU.Quota*100/cpuPeriod))
	}
	if res.Memory != nil {
		scope = append(scope, fmt.Sprintf("--property=MemoryMax=%d", *res.Memory.Limit), "--property=MemorySwapMax=0")
	}
	linux.Resources = nil
	if r == runc {
		// By default runc would make its cgroup beside the scope, outside the limits.
		linux.CgroupsPath = h.ID + ".scope/sandbox"
	}
	return append(scope, "--")
}

func bindMounts(config *specs.Spec, run artifact.Run, h artifact.Host, launch *artifact.Launch) {
	binds := run.Binds("", h.Source)
	own := len(config.Mounts) - len(binds)
	var mounts []specs.Mount
	for _, m := range config.Mounts[:own] {
		switch {
		case m.Destination == inside.Guest && h.Standalone == nil:
			mounts = append(mounts, withSource(m, h.Guest))
		case slices.Contains(run.HostPaths, m.Destination):
			pattern := m.Destination
			for _, hostPath := range slices.Sorted(maps.Keys(h.Paths)) {
				if ok, _ := path.Match(pattern, hostPath); ok {
					m.Destination = hostPath
					m.Options = slices.Clone(m.Options)
					mounts = append(mounts, bindHostPath(m, h, launch)...)
				}
			}
		default:
			mounts = append(mounts, m)
		}
	}
	granted := config.Mounts[own:]
	for i := range granted {
		granted[i].Source = binds[i].Source
	}
	config.Mounts = slices.Concat(mounts, granted)
	// Nothing lies below a file, and crun fails on a recursive option for one.
	for i, m := range config.Mounts {
		if h.Files[m.Source] || m.Destination == inside.Guest {
			config.Mounts[i].Options = slices.DeleteFunc(m.Options, func(o string) bool { return o == recursivelyReadOnly })
		}
	}
}

// keepNoExec repeats noexec for each bind whose source has it. In a user namespace the kernel refuses a remount
// that would drop the flag, and runc asks for exactly the options that are listed.
func (r runtime) keepNoExec(mounts []specs.Mount, h artifact.Host, launch *artifact.Launch) {
	if r == gvisor || r == kata { // Their own kernels run the programs.
		return
	}
	ownDir := h.NoExec["."] && h.Standalone == nil
	for i, m := range mounts {
		inOwnDir := !path.IsAbs(m.Source) && !slices.Contains(h.Overlays, m.Source)
		if m.Type == "bind" && (h.NoExec[m.Source] || ownDir && inOwnDir) {
			mounts[i].Options = append(slices.Clone(m.Options), "noexec")
		}
	}
	if ownDir {
		launch.Warnings = append(launch.Warnings, "agentspec's state is on a file system that is mounted noexec, so programs in the "+
			"sandbox's home, and in a workspace that is a copy, cannot be run; set AGENTSPEC_HOME to another, or use target gvisor")
	}
}

func withSource(m specs.Mount, source string) specs.Mount {
	m.Source = source
	return m
}

// bindHostPath returns the mounts that show one of the host's system paths, less what is private.
func bindHostPath(m specs.Mount, h artifact.Host, launch *artifact.Launch) []specs.Mount {
	source := h.Paths[m.Destination]
	if slices.ContainsFunc(h.Private, func(private string) bool { return fsutil.Within(source, private) }) {
		return nil
	}
	// Where /bin is a link into /usr, it must stay one, or the relative links within it break.
	if source != m.Destination && fsutil.Within(source, "/usr") {
		link := path.Join(artifact.RootDir, m.Destination)
		launch.Entries = append(launch.Entries, artifact.Entry{Path: path.Dir(link)}, artifact.Entry{Path: link, Link: source})
		return nil
	}
	mounts := []specs.Mount{withSource(m, source)}
	var hidden string
	for _, private := range slices.Sorted(slices.Values(h.Private)) {
		if fsutil.Within(private, source) && !fsutil.Within(private, hidden) {
			hidden = private
			mounts = append(mounts, virtualMount(m.Destination+private[len(source):], "tmpfs", "nodev", "ro"))
		}
	}
	return mounts
}
