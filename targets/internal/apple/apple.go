// Package apple is the target for Apple's container, which gives each container a Linux virtual machine.
//
// The runtime copies its main process's output to a log on the host. So that process
// only listens, and the channel rides on an exec, which is not logged.
package apple

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
)

const (
	name      = "apple"
	program   = "container"
	minMemory = 200 << 20

	// A mount of one file would share its whole directory with the machine, so the guest has its own.
	guestDir   = "bin"
	guestMount = inside.GuestDir + "/" + guestDir
	guest      = guestMount + "/" + artifact.GuestFile

	startService = "start the service, as after each restart of the Mac:  container system start"

	separators = ",=" // These separate the fields of --mount, which has no way to quote them.
)

// Targets returns the family, which has one member.
func Targets() []artifact.Target { return []artifact.Target{target()} }

func target() artifact.Target {
	t := family.Container()
	t[plan.Files] = artifact.Enforced("A virtual machine that shares only the mounts of command.txt")
	t[plan.Network] = artifact.Enforced("A virtual machine with no network interface")
	t[plan.Syscalls] = artifact.Enforced("The machine's own kernel")
	t[plan.Mounts] = artifact.Enforced("virtio-fs, for directories only")
	t[plan.Writable] = t[plan.Mounts]
	t[plan.CPUs] = artifact.Enforced("The machine's cores, rounded down")
	t[plan.Memory] = artifact.Enforced("The machine's memory")
	t[plan.Pids] = artifact.Enforced("RLIMIT_NPROC in the machine")
	return artifact.Target{
		Name:        name,
		Table:       t,
		Tried:       "Its argument lists ran on Linux, through a stand-in that hands them to Docker",
		Inherit:     []string{"HOME", "USER", "TMPDIR"},
		Programs:    []string{program},
		Least:       "1.2", // It brought --kernel-arg.
		VersionArgs: []string{"--version"},
		Needs:       []artifact.Need{artifact.MacOS},
		Install: "on Apple silicon with macOS 26, install container 1.2 or later from github.com/apple/container, " +
			"then  container system start",
		Check:   check,
		Lower:   lower,
		Inspect: inspect,
		Bind:    bind,
	}
}

func check(p *plan.Plan) diag.List {
	diags := family.CheckSize(p, name, minMemory)
	for _, m := range p.Mounts {
		if strings.ContainsAny(m.Path+m.Source, separators) {
			const message = `target apple cannot mount a path that holds "," or "="`
			diags = append(diags, p.Source.AtLabel(m.Field, message, "rename it"))
		}
	}
	if pin := p.ImageFor(name).Pin; pin != nil && pin.Platforms[plan.ARM64].Digest == "" {
		const message = "target apple runs on Apple silicon, and this image has no variant for linux/arm64"
		diags = append(diags, p.Source.AtValue(p.ImageFor(name).Field, message, "name one that has").AsWarning())
	}
	return diags
}

func inspect(ask artifact.Ask) (artifact.Engine, error) {
	if _, err := ask("system", "status"); err != nil {
		return artifact.Engine{}, advice.Errorf(startService, "Apple's container does not answer: %w", err)
	}
	return artifact.Engine{Name: "Apple's container"}, nil
}

// hostFacts holds what differs between hosts. In an artifact, each fact is a parameter.
type hostFacts struct {
	program, id, dir, user, image string
	platform                      plan.Platform
	source                        func(plan.Mount) string // It is nil if the workspace is streamed.
}

func commands(run artifact.Run, f hostFacts) artifact.Commands {
	args := []string{
		f.program, "run", "-d", "--name", f.id, "--progress", "none", "--platform", string(f.platform),
		"--network", "none", "--no-dns", "--cap-drop", "ALL", "--user", f.user,
		"--cpus", strconv.Itoa(int(cmp.Or(run.Limits.CPUs, 4))),
		"--memory", fmt.Sprintf("%dM", cmp.Or(run.Limits.Memory, 4<<30)>>20), "--shm-size", "2G",
		"--kernel-arg", "sysctl.net.ipv4.ip_unprivileged_port_start=0", // The guest serves DNS, HTTP and TLS with no capability.
	}
	mount := func(source, target string, readOnly bool) {
		fields := "type=bind,source=" + source + ",target=" + target
		if readOnly {
			fields += ",readonly"
		}
		args = append(args, "--mount", fields)
	}
	mount(f.dir+"/"+guestDir, guestMount, true)
	if f.source != nil {
		for _, b := range run.Binds(f.dir, f.source) {
			mount(b.Source, b.Path, b.ReadOnly)
		}
	}
	if family.HasSecretFiles(run) {
		args = append(args, "--mount", "type=tmpfs,target="+inside.SecretsDir+",mode=1777")
	}
	return artifact.Commands{
		Before:      []artifact.Step{{Args: append(args, "--entrypoint", guest, f.image, "listen")}},
		Start:       []string{f.program, "exec", "-i", f.id, guest, "relay"},
		Resumes:     true,
		Cleanup:     [][]string{{f.program, "delete", "--force", f.id}},
		AlwaysClean: true,
	}
}

func lower(run *artifact.Run) (map[string][]byte, error) {
	run.VM = plan.VM{}
	run.Commands = commands(*run, hostFacts{
		program: program, id: artifact.IDParameter, dir: artifact.DirParameter, user: "${user}",
		image: family.ImageParameter, platform: plan.ARM64, source: family.SourceParameter,
	})
	listing := family.Commands([]string{program, "image", "load"}, run.Before[0].Args, run.Start, run.Cleanup[0])
	return map[string][]byte{family.CommandFile: listing}, nil
}

func bind(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	if h.UID == 0 {
		return nil, advice.Errorf("run it as the user who started the container service", "target apple does not run as root")
	}
	paths := append(a.Run.Places(), h.Dir)
	for _, m := range a.Run.Mounts {
		paths = append(paths, h.Source(m))
		if h.Files[h.Source(m)] {
			return nil, diag.List{a.Source.AtValue(m.Field.Key("source"),
				"target apple cannot mount one file: the machine would get its whole directory",
				"put it in a directory of its own, and mount that")}
		}
	}
	if i := slices.IndexFunc(paths, func(p string) bool { return strings.ContainsAny(p, separators) }); i >= 0 {
		return nil, advice.Errorf("rename it; AGENTSPEC_HOME moves agentspec's own",
			`target apple cannot mount %s, which holds "," or "="`, paths[i])
	}
	load := family.Load(a.Run, h, h.UID, h.GID)
	load.Import = []string{h.Program(program), "image", "load"}
	load.Archive = true
	load.Have = []string{h.Program(program), "image", "inspect", load.Name}
	f := hostFacts{
		program: h.Program(program), id: h.ID, dir: h.Dir, user: fmt.Sprintf("%d:%d", h.UID, h.GID),
		image: load.Name, platform: h.Platform, source: h.Source,
	}
	var gaps []artifact.Gap
	if h.Stream {
		f.source = nil
		gaps = family.StreamingGaps(a.Run, family.AskedToStream)
	}
	return &artifact.Launch{
		Commands:   commands(a.Run, f),
		Streamed:   h.Stream,
		Unenforced: gaps,
		Explain:    []string{h.Program(program), "logs", h.ID},
		Load:       load,
		Entries:    []artifact.Entry{{Path: guestDir}, {Path: guestDir + "/" + artifact.GuestFile, Copy: h.Guest}},
		Hints:      map[string]string{"XPC": startService},
	}, nil
}
