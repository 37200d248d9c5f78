package artifact

import (
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A Target is a kind of sandbox: two pure functions and a table of what it enforces.
type Target struct {
	Name       plan.Target
	Table      Table
	RunForReal bool // the project has run it on real hardware
	NamedOnly  bool // it is never chosen for a spec that lists no targets
	Bundles    bool // Bind can make a bundle that needs no runner
	Overlays   bool // it can mount a volume that is an overlay
	Borrows    bool // its sandboxes cannot write their image, so another target builds its layers
	Hosted     bool // it maps no paths: see [inside.Root]
	Cluster    bool // it uses the spec's kubernetes section
	Network    inside.Network
	Tried      string // what it has been run on, or else how it was checked

	Programs    []string // what must be installed; the first is what its argument lists start
	Optional    []string // what it uses if it is installed
	Install     string   // how to install them
	Least       string   // the oldest version of its runtime that works, if there is one
	VersionArgs []string // have the first program print that version, unless Inspect finds it
	Needs       []Need
	Image       string   // an example of what it runs, if that is no container
	Inherit     []string // the user's variables that its programs get
	// InheritPaths are more of them, which list files. They are made absolute, since the programs start in another
	// directory, and are set even if empty, so that whoever cleans up after a run does not use values of their own.
	InheritPaths []string

	// Check, if set, reports what the table cannot express. It needs no lock.
	Check func(*plan.Plan) diag.List
	// Lower completes run.json and returns the native files.
	Lower func(*Run) (map[string][]byte, error)
	// Inspect, if set, asks the target's program about its daemon.
	Inspect func(Ask) (Engine, error)
	// Bind fills in the facts of a host.
	Bind func(*Artifact, Host) (*Launch, error)
}

// WholeEnvironment stands, in Inherit and in HostEnv, for all the variables that agentspec has when it starts
// a program. Unlike those that are named, they are never stored with a run: they may be secrets.
const WholeEnvironment = "*"

// A Need is something that a host must have besides programs.
type Need string

// The needs of targets.
const (
	Linux          Need = "Linux"
	MacOS          Need = "macOS"
	UserNamespaces Need = "user namespaces"
	KVM            Need = "KVM"
)

// An Ask runs a target's program and returns its output.
type Ask func(args ...string) (string, error)

// An Engine is a daemon that runs sandboxes.
type Engine struct {
	Name      string        // the name that messages use
	Version   string        // as it gives it
	ID        string        // differs between engines
	Flags     []string      // the flags that choose this engine, whatever the user's default becomes
	Platform  plan.Platform // empty for this machine's platform
	Rootless  bool          // its user 0 is the caller
	Remapped  bool          // its containers' users are other users of the host, unless one asks otherwise
	Elsewhere bool          // it is reached through a service, which may or may not see this machine's files
	Remote    bool
	Cgroups   Cgroups
	CPUs      int
	Taken     []string // the names that its sandboxes have
}

// A Table says what a target does about each requirement. One that it lacks is unsupported.
type Table map[plan.Requirement]Support

// Support is a target's answer to one requirement.
type Support struct {
	Enforced bool   `json:"enforced"`
	How      string `json:"how"` // by what means, or else why not
}

// Enforced is the answer to a requirement that a target meets, by some means.
func Enforced(how string) Support { return Support{Enforced: true, How: how} }

// Unsupported is the answer to one that it does not.
func Unsupported(why string) Support { return Support{How: why} }
