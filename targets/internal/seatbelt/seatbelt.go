// Package seatbelt is the target that confines the Mac's own programs with sandbox-exec.
//
// Seatbelt filters what a process asks of the kernel. It maps no path and has no
// network of its own, so the sandbox is hosted, and shares the host's loopback.
package seatbelt

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
)

const (
	name        = "seatbelt"
	program     = "sandbox-exec"
	profileFile = "profile.sb"
)

// Targets returns the family, which has one member.
func Targets() []artifact.Target { return []artifact.Target{target()} }

func target() artifact.Target {
	t := family.Hosted()
	t[plan.Files] = artifact.Enforced("A profile that denies by default")
	t[plan.Network] = artifact.Enforced("The profile allows the proxy's port and the spec's `ports`, " +
		"on the host's own loopback, and no DNS")
	t[plan.Privileges] = artifact.Enforced("The command is your own user, under a profile that it cannot leave")
	t[plan.Syscalls] = artifact.Enforced("The profile lists the kernel's operations and the system's services")
	t[plan.Egress] = artifact.Enforced("A proxy on the host's loopback, behind a token. " +
		"Programs must heed the proxy variables, and those built with Go before 1.27 cannot verify TLS")
	t[plan.Mounts] = artifact.Enforced("Grants on the host's own paths; one below `~/` is a symlink to there")
	t[plan.Writable] = t[plan.Mounts]
	t[plan.Ports] = artifact.Enforced("The same number on the host, and **on all of its addresses**, " +
		"so other machines can connect")
	for _, limit := range []plan.Requirement{plan.CPUs, plan.Memory, plan.Pids, plan.Disk} {
		t[limit] = artifact.Unsupported("Its profiles have no resource limits")
	}
	t[plan.Time] = artifact.Enforced("The guest kills what runs under the profile. " +
		"If the agent has killed the guest, a process that left its group may stay, still confined")
	t[plan.HostRoot] = artifact.Enforced("Read-only grants")
	return artifact.Target{
		Name: name, Table: t, Hosted: true, Network: inside.Hosts,
		Tried: "Its profiles were parsed as Scheme and judged by a model of Seatbelt's rules; " +
			"the runner's side ran against a stand-in on Linux",
		Programs: []string{program}, Install: "it is part of macOS", Needs: []artifact.Need{artifact.MacOS},
		Check: check, Lower: lower, Bind: bind,
	}
}

// inPlace reports whether a mount needs no path to be mapped.
func inPlace(m plan.Mount) bool { return family.InHome(m) || m.Path == m.Source }

func check(p *plan.Plan) diag.List {
	diags := family.CheckHosted(p, name, inPlace, `mount it below "~/" or at its own path`)
	if image := p.ImageFor(name); image.Kind != plan.HostImage {
		diags = append(diags, p.Source.AtValue(image.Field,
			"target seatbelt cannot run an image: it confines the Mac's own programs",
			`use target apple, or add  overrides: seatbelt: image: "host"`))
	}
	const noJava = "on seatbelt, Maven and Gradle reach nothing: Java ignores the proxy variables, and Gradle needs ports of its own"
	return slices.Concat(diags, family.WarnOfOldGo(p, name), family.WarnOfPreset(p, "maven", noJava, "use target apple or docker, with an image"))
}

// The profile's parameters.
const (
	workspaceParameter = "WORKSPACE"
	homeParameter      = "HOME"
	tempParameter      = "TEMP"
	ownParameter       = "OWN"
	developerParameter = "DEVELOPER"
	guestParameter     = "GUEST"
	proxyParameter     = "PROXY"
	privateParameters  = 8
)

func mountParameter(i int) string   { return fmt.Sprint("MOUNT_", i+1) }
func privateParameter(i int) string { return fmt.Sprint("PRIVATE_", i+1) }

// hostFacts holds what differs between hosts. In an artifact, each fact is a parameter.
type hostFacts struct {
	program, dir, temp, guest, port string
	developer, sdk, wholeDeveloper  string
	sources, private                []string
}

// env returns the variables that lead to the Mac's tools. The real ones come before /usr/bin,
// whose git and cc are shims that need the user's own temporary directory.
func (f hostFacts) env() map[string]string {
	return map[string]string{
		"PATH": "/opt/homebrew/bin:/usr/local/bin:" + f.developer + "/usr/bin:" +
			f.developer + "/Toolchains/XcodeDefault.xctoolchain/usr/bin:/usr/bin:/bin:/usr/sbin:/sbin",
		"DEVELOPER_DIR":           f.developer,
		"SDKROOT":                 f.sdk,
		"CLANG_MODULE_CACHE_PATH": f.temp + "/clang-modules", // The usual place is the user's own.
		// Homebrew's git stops at a file that it may not read.
		"GIT_CONFIG_NOSYSTEM": "1",
		"GIT_ATTR_NOSYSTEM":   "1",
	}
}

var asParameters = hostFacts{
	program: program, dir: artifact.DirParameter, temp: "${temp}", guest: "${guest}", port: "${port}",
	developer: "${developer}", sdk: "${sdk}", wholeDeveloper: "${developer}", private: []string{"${private}"},
}

// shortTemp returns a directory whose path leaves room for a socket's name, within macOS's 104 bytes.
func shortTemp(h artifact.Host) string {
	name := sha256.Sum256([]byte(h.Dir + "\x00" + h.ID + h.Again))
	return fmt.Sprintf("%s/as-%x", h.TempDir, name[:5])
}

func commands(f hostFacts) artifact.Commands {
	root := inside.Root(f.dir)
	start := []string{f.program, "-f", profileFile}
	define := func(key, value string) { start = append(start, "-D"+key+"="+value) }
	define(workspaceParameter, root.Path(inside.Workspace))
	define(homeParameter, root.Path(inside.DefaultHome))
	define(tempParameter, f.temp)
	define(ownParameter, root.Path("/tmp"))
	define(developerParameter, f.wholeDeveloper)
	define(guestParameter, f.guest)
	define(proxyParameter, "localhost:"+f.port)
	for i, source := range f.sources {
		define(mountParameter(i), source)
	}
	for i := range privateParameters { // Each must be set, or the profile would be given no string.
		define(privateParameter(i), f.private[min(i, len(f.private)-1)])
	}
	return artifact.Commands{
		// It fails if anything is there, so no other user can have made it first.
		Before:      []artifact.Step{{Args: []string{"/bin/mkdir", "-m", "700", f.temp}}},
		Start:       append(start, "--", "/usr/bin/env", "-i", f.guest, "serve", channel.RootOption+f.dir, channel.HostsLoopback),
		Stop:        []string{f.guest, "sweep", f.dir},
		Cleanup:     [][]string{{f.guest, "sweep", f.dir, f.temp}},
		AlwaysClean: true,
	}
}

func lower(run *artifact.Run) (map[string][]byte, error) {
	f := asParameters
	family.LowerHosted(run, inPlace, f.env()["PATH"])
	family.TrustFilesOnMacOS(run)
	for name, value := range f.env() {
		run.Env[name] = cmp.Or(run.Env[name], value)
	}
	for i, v := range run.Volumes {
		run.Volumes[i].Dir = inside.Root(".").Path(v.Path)
	}
	run.HostPaths = slices.Concat(systemPaths, toolPaths, developerDirs[:3])
	for _, m := range run.Mounts {
		f.sources = append(f.sources, family.SourceParameter(m))
	}
	run.Commands = commands(f)
	return map[string][]byte{profileFile: profile(*run)}, nil
}

func bind(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	if len(h.Private) > privateParameters {
		return nil, fmt.Errorf("the profile can hide only %d directories", privateParameters)
	}
	for _, m := range a.Run.Mounts {
		for _, outer := range a.Run.Mounts {
			belowLink := family.InHome(outer) && fsutil.Within(m.Path, outer.Path)
			madeWritable := outer.Writable() && !m.Writable() && fsutil.Within(h.Source(m), h.Source(outer))
			if m.Path != outer.Path && (belowLink || madeWritable) {
				message := "target seatbelt cannot keep this mount apart from that at " + outer.Path + ", which holds it"
				return nil, diag.List{a.Source.AtLabel(m.Field, message, "mount directories that lie side by side")}
			}
		}
	}
	launch := &artifact.Launch{Root: inside.Root(h.Dir), Entries: []artifact.Entry{
		{Path: profileFile, Data: a.Files[profileFile]}, {Path: inside.HomeDir}, {Path: inside.TempDir},
	}}
	developer := findDeveloperDir(h)
	f := hostFacts{
		developer: string(developer), sdk: developer.sdk(), wholeDeveloper: developer.whole(),
		program: h.Program(program), dir: h.Dir, temp: shortTemp(h), guest: h.Guest, port: strconv.Itoa(int(h.ProxyPort)),
		private: append(slices.Clone(h.Private), h.Dir),
	}
	for _, m := range a.Run.Mounts {
		f.sources = append(f.sources, h.Source(m))
		if family.InHome(m) {
			launch.Entries = append(launch.Entries, artifact.Entry{Path: inside.Root(".").Path(m.Path), Link: h.Source(m)})
		}
	}
	launch.Commands = commands(f)
	launch.Temp = f.temp
	launch.Env = map[string]string{}
	for name, value := range asParameters.env() {
		launch.Env[name+"="+value] = f.env()[name]
	}
	launch.Hints = map[string]string{"sandbox_apply": "Seatbelt does not nest: start agentspec outside any other sandbox"}
	return launch, nil
}
