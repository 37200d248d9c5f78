package artifact

import (
	"cmp"

	"github.com/agentspec/agentspec/compiler/plan"
)

// A Host is what Bind needs to know of a machine and of one run on it.
type Host struct {
	ID       string // the run's unique ID, which is fit to name a container
	Again    string // if the run is resumed: a few letters that differ each time
	Dir      string // the sandbox's directory
	UID, GID int
	Platform plan.Platform     // the sandbox's platform
	Programs map[string]string // the path of each of the target's programs that is installed
	Resolved string            // the real path of the first of them
	Engine   Engine
	Pushed   plan.Digest // the image's digest, once it is in the registry that the launch names
	Unshared bool        // the engine does not see Dir
	Stream   bool        // the user asks for an engine's workspace to be streamed
	TempDir  string      // the real path of /tmp

	Guest      string // the path of agentspec-guest
	GuestStamp string // differs whenever that file does

	MaxOpen uint64 // how many files a process may have open

	Cgroups     Cgroups // the controllers that the user has
	RootCgroups Cgroups // the controllers that a daemon has as root

	Overlays  []string // the volumes whose directories are to have overlays mounted on them
	ProxyPort uint16   // the proxy's port on the host's loopback, for a sandbox that shares it

	MountSources map[string]string // the real path for the source of each of Run.Mounts
	Paths        map[string]string // the real path for each path that Run.HostPaths matches
	Files        map[string]bool   // which of those real paths are not directories
	NoExec       map[string]bool   // which of them lie on a file system that is mounted noexec; "." stands for Dir
	Private      []string          // directories that no sandbox may see, even inside a host path

	ServiceFiles []string // the paths among a service's files that get one file, and not a directory
	ServiceDirs  []string // the directories directly in "/" that a container needs, and its image lacks

	// Standalone, if set, asks for a bundle that needs no runner. It holds the guest's arguments.
	Standalone []string
}

// Program returns the path of a program, or its name if it is not installed.
func (h Host) Program(name string) string { return cmp.Or(h.Programs[name], name) }

// Source returns the real path of a mount's source.
func (h Host) Source(m plan.Mount) string { return h.MountSources[m.Source] }

// Cgroups says which controllers limits can be set with.
type Cgroups struct {
	CPU, Memory, Swap, Pids bool
	Hybrid                  bool // versions 1 and 2 are both mounted
	Delegated               bool // they are to be had from the user's systemd
}
