// Package tart is the target for Tart, which boots a clone of a whole macOS or Linux machine.
//
// The machine shares no directory with the host: git repositories have been damaged on
// Tart's shares. The guest and the workspace are sent to its own disk, and the sandbox is hosted there.
package tart

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
)

const (
	name    = "tart"
	program = "tart"
	example = "ghcr.io/cirruslabs/macos-sequoia-xcode:latest"

	minMemory = 1 << 30
	// Tart refuses less than a macOS image says that it needs, and only once it has the image.
	minMacMemory = 4 << 30
	minMacCPUs   = 2

	// The usual images have all but the last five only on the PATH of their own user's login shell.
	path = "/Users/admin/.rbenv/shims:/Users/admin/flutter/bin:/opt/homebrew/opt/node@24/bin:/opt/homebrew/opt/openjdk@17/bin:" +
		"/opt/homebrew/bin:/opt/homebrew/sbin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
)

// isMacOS reports whether an image is known to hold macOS.
func isMacOS(image plan.Image) bool {
	return image.Pin != nil && image.Pin.Platforms[plan.MacOS].Digest != ""
}

// rootIn returns a real path, so that an agent knows its workspace by the name that its settings trust.
func rootIn(image plan.Image) inside.Root {
	if isMacOS(image) {
		return "/private/var/tmp/agentspec"
	}
	return "/var/tmp/agentspec"
}

// Targets returns the family, which has one member.
func Targets() []artifact.Target { return []artifact.Target{target()} }

func target() artifact.Target {
	t := family.Hosted()
	t[plan.Files] = artifact.Enforced("A virtual machine that shares no directory, clipboard or audio")
	t[plan.Network] = artifact.Enforced("Softnet drops all that the machine sends but ARP and DHCP broadcasts; without Softnet, the run is refused")
	t[plan.Privileges] = artifact.Enforced("A virtual machine. Within it, the image's user may have sudo")
	t[plan.Syscalls] = artifact.Enforced("The machine's own kernel")
	t[plan.Egress] = artifact.Enforced("A proxy on the host, reached only through the guest's channel. " +
		"Programs must heed the proxy variables, and on macOS only some take its certificate")
	t[plan.Mounts] = artifact.Enforced("Copies, made at the start, below `~/` or the workspace")
	t[plan.Writable] = artifact.Unsupported("The machine shares no directory with the host")
	t[plan.CPUs] = artifact.Enforced("The machine's cores, rounded down")
	t[plan.Memory] = artifact.Enforced("The machine's memory")
	t[plan.Pids] = artifact.Unsupported("The machine's user can lift any limit")
	t[plan.Disk] = artifact.Unsupported("Its disk can only grow")
	t[plan.HostRoot] = artifact.Unsupported("It boots a machine's image")
	return artifact.Target{
		Name:        name,
		Table:       t,
		Hosted:      true,
		Network:     inside.Filtered,
		Tried:       "Its argument lists ran on Linux, through a stand-in that hands them to Docker",
		Programs:    []string{program, "softnet"},
		Least:       "2.30", // It brought --net-softnet-block.
		VersionArgs: []string{"--version"},
		Needs:       []artifact.Need{artifact.MacOS},
		Inherit:     []string{"HOME", "USER", "TMPDIR", "TART_*"},
		Install: "brew install openai/tools/tart  which brings Softnet; then let that be root:  " +
			"sudo chown root $(realpath $(which softnet)) && sudo chmod u+s $(realpath $(which softnet))",
		Image:   example,
		Check:   check,
		Lower:   lower,
		Inspect: inspect,
		Bind:    bind,
	}
}

func movable(m plan.Mount) bool { return family.InHome(m) || fsutil.Within(m.Path, inside.Workspace) }

func check(p *plan.Plan) diag.List {
	diags := family.CheckHosted(p, name, movable, `mount it below "~/"`)
	if isMacOS(*p.ImageFor(name)) {
		diags = append(diags, checkMacOS(p)...)
	} else {
		diags = append(diags, family.CheckSize(p, name, minMemory)...)
	}
	if image := p.ImageFor(name); image.Kind != plan.MachineImage && image.Kind != plan.HostImage {
		diags = append(diags, p.Source.AtValue(image.Field,
			"target tart boots the image of a machine, and this is a container's",
			fmt.Sprintf("name one, as in  overrides: tart: image: %q", example)))
	}
	return diags
}

func checkMacOS(p *plan.Plan) diag.List {
	diags := append(family.CheckMemory(p, name, minMacMemory), family.WarnOfOldGo(p, name)...)
	if n := p.Limits.CPUs; n > 0 && n < minMacCPUs {
		diags = append(diags, p.Source.AtValue(diag.Field(plan.CPUs), "on tart, macOS needs at least 2 cores", "raise it"))
	}
	return diags
}

func inspect(ask artifact.Ask) (artifact.Engine, error) {
	var machines []struct{ Name string }
	out, err := ask("list", "--format", "json", "--source", "local")
	if err == nil {
		err = json.Unmarshal([]byte(out), &machines)
	}
	if err != nil {
		return artifact.Engine{}, advice.Errorf("see what  tart list  says", "Tart does not answer: %w", err)
	}
	e := artifact.Engine{Name: "Tart"}
	for _, m := range machines {
		e.Taken = append(e.Taken, m.Name)
	}
	return e, nil
}

func commands(run artifact.Run, program, id string) artifact.Commands {
	repository, _, _ := strings.Cut(run.Image.Ref, "@")
	if at := strings.LastIndex(repository, ":"); at > strings.LastIndex(repository, "/") {
		repository = repository[:at]
	}
	pinned := repository + "@" + string(run.Image.Pin.Digest)
	cloning := "cloning " + run.Image.Ref + "; the first time that downloads tens of gigabytes, with no progress unless you  tart pull " + pinned
	root := rootIn(run.Image)
	guest := string(root) + "/" + artifact.GuestFile
	boot := []string{program, "run", id, "--no-graphics", "--no-audio", "--no-clipboard", "--net-softnet-block=0.0.0.0/0"}
	installGuest := fmt.Sprintf("mkdir -p %s && cat >%s && chmod 755 %[2]s", root, guest)
	set := []string{program, "set", id}
	if n := int(run.Limits.CPUs); n > 0 {
		set = append(set, "--cpu", strconv.Itoa(n))
	}
	if size := run.Limits.Memory; size > 0 {
		set = append(set, "--memory", strconv.Itoa(int(size>>20)))
	}
	exec := func(args ...string) []string { return append([]string{program, "exec", "-i", id}, args...) }
	return artifact.Commands{
		Before: []artifact.Step{
			{Args: []string{program, "clone", pinned, id}, Doing: cloning},
			{Args: append(set, "--random-mac")},
			{Args: boot, Mode: artifact.Lasting},
			// The first exec that works can be followed by some that fail.
			{Args: exec("true"), Mode: artifact.Repeated},
			{Args: exec("sh", "-c", installGuest), Input: artifact.GuestFile, Mode: artifact.Repeated},
			{Args: exec(guest, "find", "/"), Mode: artifact.Repeated},
		},
		Start:       exec(guest, "serve", channel.RootOption+string(root)),
		Cleanup:     [][]string{{program, "stop", id, "--timeout", "10"}, {program, "delete", id}},
		AlwaysClean: true,
		HostEnv:     []string{"TART_NO_AUTO_PRUNE=1"}, // Otherwise a clone could evict the user's own images.
	}
}

func lower(run *artifact.Run) (map[string][]byte, error) {
	family.LowerHosted(run, movable, path)
	if isMacOS(run.Image) {
		family.TrustFilesOnMacOS(run)
	}
	// Java ignores the proxy variables, and there is no DNS to lead it to the proxy.
	host, port, _ := strings.Cut(inside.ProxyAddress, ":")
	if options, set := run.Env["JAVA_TOOL_OPTIONS"]; set {
		const proxy = "-Dhttp.proxyHost=%s -Dhttp.proxyPort=%s -Dhttps.proxyHost=%[1]s -Dhttps.proxyPort=%[2]s "
		run.Env["JAVA_TOOL_OPTIONS"] = fmt.Sprintf(proxy, host, port) + options
	}
	run.Commands = commands(*run, program, artifact.IDParameter)
	var lists [][]string
	for _, step := range run.Before {
		lists = append(lists, step.Args)
	}
	lists = append(lists, run.Start)
	lists = append(lists, run.Cleanup...)
	return map[string][]byte{family.CommandFile: family.Commands(lists...)}, nil
}

func bind(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	if slices.Contains(h.Engine.Taken, h.ID) {
		return nil, advice.Errorf("run again", "Tart has a machine called %s already, which a clone would replace", h.ID)
	}
	return &artifact.Launch{
		Commands: commands(a.Run, h.Program(program), h.ID), Root: rootIn(a.Run.Image), Streamed: true,
		Entries: []artifact.Entry{{Path: artifact.GuestFile, Link: h.Guest}},
		Hints: map[string]string{
			"exceeds the system limit": "macOS runs two macOS machines at a time: " +
				"wait for one to end, or stop one of those in  tart list",
			"Softnet":     "without Softnet the machine would have the network, so it is not run; " + target().Install,
			"guest agent": `use an image that has Tart's guest agent, such as a "base" or an "xcode" one`,
		},
	}, nil
}
