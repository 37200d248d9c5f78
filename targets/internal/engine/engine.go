// Package engine holds the targets that a container engine runs: Docker and Podman.
//
// The engine pulls nothing. It is given the image that agentspec has checked
// against the lock, as one layer that holds the guest and belongs to the guest's
// user. So the guest needs no capability to prepare the sandbox, and layouts,
// private registries and remote engines all work alike.
package engine

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
	"github.com/agentspec/agentspec/targets/internal/seccomp"
)

const (
	seccompFile = "seccomp.json"
)

// An engine is the name of a target and of its program.
type engine string

const (
	docker engine = "docker"
	podman engine = "podman"
)

// Targets returns the family.
func Targets() []artifact.Target {
	podmanTarget := podman.target()
	podmanTarget.Tried = "Podman 4.3.1 and 5.8.2, rootful and rootless"
	podmanTarget.Install = family.Apt("podman")
	podmanTarget.Least = "4.1"
	podmanTarget.Inspect = inspectPodman

	dockerTarget := docker.target()
	dockerTarget.Tried = "Docker 20.10.24, and a build of Moby v2.0.0-beta.15; rootful"
	dockerTarget.Install = family.Apt("docker.io")
	dockerTarget.Least = "20.10"
	dockerTarget.Inspect = inspectDocker
	return []artifact.Target{podmanTarget, dockerTarget}
}

func (e engine) target() artifact.Target {
	table := family.Container()
	table[plan.Mounts] = artifact.Enforced("Bind mounts, or copies where the engine does not see the host's files")
	table[plan.Writable] = artifact.Enforced("Bind mounts; where the engine does not see the host's files, the run is refused")
	own := "DOCKER_*"
	if e == podman {
		own = "CONTAINER*"
	}
	return artifact.Target{
		Name: plan.Target(e), Table: table, RunForReal: true, Programs: []string{string(e)}, Lower: e.lower, Bind: e.bind,
		Inherit: []string{"HOME", "USER", "TMPDIR", "XDG_*", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK", own},
	}
}

// hostFacts holds what differs between hosts. In an artifact, each fact is a parameter.
type hostFacts struct {
	program              []string
	id, dir, user, image string
	asRoot, remapped     bool
	source               func(plan.Mount) string // It is nil if the engine does not see the host's files.
	limits               plan.Limits
	swap                 bool
}

func (f hostFacts) with(args ...string) []string { return slices.Concat(f.program, args) }

// confined returns the start of a command that runs the image with nothing of the host.
func (e engine) confined(f hostFacts) []string {
	args := f.with("run", "--rm", "--pull=never", "--network=none", "--log-driver=none",
		"--user="+f.user, "--cap-drop=ALL", "--security-opt=no-new-privileges")
	if e == podman {
		// Its configuration may say otherwise for each of these.
		return append(args, "--pid=private", "--uts=private", "--userns=host",
			"--http-proxy=false", "--no-hosts", "--passwd=false", "--systemd=false")
	}
	if f.remapped { // Otherwise the guest would be a user who cannot write the workspace.
		args = append(args, "--userns=host")
	}
	// Docker would copy the host's resolver, and the proxies of the user's configuration with their passwords.
	args = append(args, "--dns=127.0.0.1", "--dns-search=.", "--add-host=sandbox:127.0.0.1")
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"} {
		args = append(args, "--env="+name+"=", "--env="+strings.ToLower(name)+"=")
	}
	return args
}

// bindMount quotes its fields as both engines read them, in CSV.
func bindMount(source, target string, more ...string) string {
	var b strings.Builder
	fields := append([]string{"type=bind", "source=" + source, "target=" + target}, more...)
	_ = csv.NewWriter(&b).WriteAll([][]string{fields})
	return "--mount=" + strings.TrimSuffix(b.String(), "\n")
}

// relabel returns the mount option by which SELinux gives the container a directory of agentspec's own.
func (e engine) relabel() []string {
	if e == podman {
		return []string{"relabel=private"}
	}
	return nil
}

func (e engine) commands(run artifact.Run, f hostFacts) artifact.Commands {
	args := e.confined(f)
	if f.asRoot { // Mapping a user to 0 of the parent namespace takes CAP_SETFCAP. The command does not get it.
		args = append(args, "--cap-add=SETFCAP")
	}
	// The guest adds addresses to the loopback, and gives this up before it reads anything. Docker hands it only to user 0.
	if f.asRoot || e == podman {
		args = append(args, "--cap-add=NET_ADMIN")
	}
	// As a mount point, the guest's directory cannot be renamed or replaced. The engine fills the volume from the image.
	args = append(args, "--mount=type=volume,target="+inside.GuestDir)
	args = append(args, "--security-opt=seccomp="+f.dir+"/"+seccompFile,
		"--interactive", "--name="+f.id, "--hostname=sandbox", "--init=false", "--ipc=private",
		"--shm-size=2g", "--sysctl=net.ipv4.ip_unprivileged_port_start=0", "--env=GOMAXPROCS=2")
	if f.limits.CPUs > 0 {
		args = append(args, "--cpus="+f.limits.Describe(plan.CPUs))
	}
	if n := strconv.FormatInt(int64(f.limits.Memory), 10); f.limits.Memory > 0 {
		args = append(args, "--memory="+n)
		if f.swap {
			args = append(args, "--memory-swap="+n)
		}
	}
	if f.limits.Pids > 0 {
		args = append(args, "--pids-limit="+f.limits.Describe(plan.Pids))
	}
	if family.HasSecretFiles(run) {
		args = append(args, "--tmpfs="+inside.SecretsDir+":rw,nosuid,nodev,noexec,mode=1777")
	}
	if f.source != nil {
		for _, b := range run.Binds(f.dir, f.source) {
			var options []string
			if b.Volume {
				options = e.relabel()
			} else if b.ReadOnly {
				options = []string{"readonly"}
			}
			args = append(args, bindMount(b.Source, b.Path, options...))
		}
	}
	return artifact.Commands{
		Start:   append(args, f.image, inside.Guest, "serve"),
		Stop:    f.with("kill", f.id),
		Cleanup: [][]string{f.with("rm", "--force", "--volumes", f.id)},
	}
}

func (e engine) lower(run *artifact.Run) (map[string][]byte, error) {
	f := hostFacts{
		program: []string{string(e)}, id: artifact.IDParameter, dir: artifact.DirParameter, user: "${user}",
		image: family.ImageParameter, asRoot: true, source: family.SourceParameter, limits: run.Limits, swap: true,
	}
	run.Commands = e.commands(*run, f)
	run.VM = plan.VM{}
	profile, err := fsutil.JSON(seccomp.Profile())
	listing := family.Commands(f.with("import", "-", f.image), run.Start)
	return map[string][]byte{family.CommandFile: listing, seccompFile: profile}, err
}

func (e engine) bind(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	load := family.Load(a.Run, h, h.UID, h.GID)
	if h.Engine.Rootless {
		load = family.Load(a.Run, h, 0, 0)
	}
	unseen := h.Engine.Remote || h.Unshared
	launch := &artifact.Launch{
		Load:     load,
		Streamed: unseen || h.Stream,
		Entries:  []artifact.Entry{{Path: seccompFile, Data: a.Files[seccompFile]}},
	}
	f := hostFacts{
		program: append([]string{h.Program(string(e))}, h.Engine.Flags...), id: h.ID, dir: h.Dir,
		user: fmt.Sprintf("%d:%d", load.UID, load.GID), image: load.Name, asRoot: load.UID == 0, swap: h.Engine.Cgroups.Swap,
		remapped: h.Engine.Remapped,
	}
	f.limits, launch.Unenforced = family.Enforceable(a.Run.Limits, h.Engine.Cgroups, h.UID)
	f.limits.CPUs = min(f.limits.CPUs, float64(cmp.Or(h.Engine.CPUs, 1<<20))) // Docker refuses more cores than it has.
	load.Have = f.with("image", "inspect", "--format={{.Id}}", f.image)
	load.Import = f.with("import", "-", f.image)
	if unseen && e == podman && h.Engine.Elsewhere {
		return nil, advice.Errorf("set AGENTSPEC_HOME to a directory that it shares, such as one in your home",
			"%s reads the seccomp profile from its own disk, and does not see %s", h.Engine.Name, h.Dir)
	}
	switch {
	case unseen:
		launch.Unenforced = append(launch.Unenforced, family.StreamingGaps(a.Run, h.Engine.Name+" does not see this machine's files")...)
	case h.Stream:
		launch.Unenforced = append(launch.Unenforced, family.StreamingGaps(a.Run, family.AskedToStream)...)
	default:
		f.source = h.Source
		load.Sees = append(e.confined(f), bindMount(h.Dir, inside.Workspace, append(e.relabel(), "readonly")...),
			f.image, inside.Guest, "find", path.Join(inside.Workspace, artifact.ImageDir))
	}
	launch.Commands = e.commands(a.Run, f)
	return launch, nil
}
