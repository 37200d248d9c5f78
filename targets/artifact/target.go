package artifact

import "github.com/agentspec/agentspec/compiler/plan"

// A Target is a kind of sandbox: two pure functions and a table of what it enforces.
type Target struct {
	Name    plan.Target
	Program string // what must be installed
	Install string // how to install it
	Table   Table

	// Lower completes run.json and returns the native files.
	Lower func(*Run) (map[string][]byte, error)
	// Bind fills in the facts of a host.
	Bind func(*Artifact, Host) (*Launch, error)
}

// A Table says what a target does about each feature. One that it lacks is unsupported.
type Table map[plan.Feature]Support

// Support is a target's answer to one feature.
type Support struct {
	Enforced bool
	How      string // by what means, or else why not
}

// A Host is what Bind needs to know of a machine and of one run on it.
type Host struct {
	ID       string // of the run; unique, and fit to name a container
	UID, GID int
	Program  string // the path of the target's program
	Guest    string // the path of agentspec-guest
	Cgroups  Cgroups

	MountSources []string          // the real path for each of Run.Mounts
	Paths        map[string]string // the real path for each path that Run.HostPaths matches
	Files        map[string]bool   // which of those real paths are not directories
	Private      []string          // directories that no sandbox may see, even inside a host path

	// Standalone, if set, asks for a bundle that needs no runner. It holds the guest's arguments.
	Standalone []string
}

// Cgroups says which controllers the user can set limits with.
type Cgroups struct {
	CPU, Memory, Swap, Pids bool
	Hybrid                  bool // versions 1 and 2 are both mounted
}

// A Launch is an Artifact made ready for one run.
type Launch struct {
	Commands
	Entries    []Entry // to be made in the sandbox's directory, in order
	Unenforced []Gap   // what the Artifact asks for and this host cannot give
	Warnings   []string
}

// An Entry is a directory, or a symlink if Link is set, or a file if Data is.
type Entry struct {
	Path string
	Link string
	Data []byte
}

// A Gap is a feature that a host cannot provide.
type Gap struct {
	Feature plan.Feature
	Why     string
}

// What the runner puts in the sandbox's directory.
const (
	WorkspaceDir = "workspace" // the private copy
	ImageDir     = "image"     // the unpacked image, which must not change; absent for the host
	RootDir      = "rootfs"    // made by the Launch; in a standalone bundle, a copy of the image
	GuestFile    = "guest"     // in a standalone bundle, a copy of the guest
)
