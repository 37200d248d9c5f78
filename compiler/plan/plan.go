// Package plan holds a compiled spec: plain values, target-neutral, with
// defaults filled in and source positions kept.
//
// Package compiler makes a [Plan], and package targets lowers one. Nothing here checks
// a Plan, so one that is made by hand must keep to what its fields' comments say.
// Later releases may add fields and constants, so write struct literals with keys.
package plan

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

// A Plan is everything that a spec grants and limits. It never holds a secret's value.
type Plan struct {
	Image          Image
	Agent          *Agent            // nil if there is none
	AgentSettings  []AgentSetting    // only the user's own configuration adds any
	Command        []string          // the agent's interactive one, if there is an agent; empty for the image's own
	Env            map[string]string // literal values, on top of the image's
	RunOnly        []string          // the names in Env that setup and prepare do not get; sorted
	Path           []string          // directories around [OwnPath]
	Workspace      Workspace
	Mounts         []Mount           // sorted by Path
	Secrets        []Secret          // sorted by Name
	Egress         egress.Rules      // with presets expanded; those that follow mirrors, once the Plan is pinned
	Git            GitGrants         // sorted by Repositories
	PresetEnv      map[string]string // the variables that presets set for their package managers; Env wins over them
	Caches         []string          // paths of the sandbox, as in [Mount.Path]
	Setup, Prepare Phase
	Services       []Service   // sorted by Name
	Containers     *Containers // nil if the agent can start none
	Start          []Process   // sorted by Name
	Sudo           bool        // the sandbox's processes can run others as pretend root
	Ports          []uint16    // sorted
	Limits         Limits
	VM             VM
	Kubernetes     Kubernetes
	Targets        []Target // in the order in which they are tried; empty for any
	Overrides      map[Target]Override
	Private        []Private    // what of the above is fetched with a login of the user's, once the Plan is pinned
	Source         *diag.Source // where each field was written, for diagnostics
}

// OwnPath stands in [Plan.Path] for the directories of the image.
const OwnPath = "$PATH"

// A Target names a kind of sandbox, as in the spec's targets: "gvisor", "docker".
type Target string

// Workspace says what of the spec's directory is copied into the sandbox.
type Workspace struct {
	Exclude []string `json:"exclude"` // in gitignore syntax, on top of git's own rules
	History bool     `json:"history"` // the copy has the current branch's commits, and their tags

	// Branches names further branches that the copy has. With any, History is set.
	Branches []string `json:"branches,omitempty"`

	// Include names ignored files and directories that the copy has all the same, by clean paths from the spec.
	Include []string `json:"include,omitempty"`

	// Root leads from the spec's directory up to the one that is copied, as "../.." does. It is empty if that is the spec's own.
	Root string `json:"root,omitempty"`
}

// A Mode says what the sandbox may do with a mount.
type Mode string

// The modes of a mount.
const (
	ReadOnly  Mode = "ro"
	ReadWrite Mode = "rw"   // writes reach the host at once
	Copy      Mode = "copy" // a private copy, whose changes come back as a diff
)

// A Mount shows a file or directory of the host inside the sandbox.
type Mount struct {
	Path   string     `json:"path"`   // absolute, or below "~/", the sandbox's home
	Source string     `json:"source"` // absolute, below "~/", or relative to the workspace
	Mode   Mode       `json:"mode"`
	Field  diag.Field `json:"-"`
}

// Writable reports whether writes to m reach the host.
func (m Mount) Writable() bool { return m.Mode == ReadWrite }

// An Override is what differs on one target.
type Override struct {
	Image *Image        // nil for the Plan's own
	Waive []Requirement // what the run may go without; sorted
}

// A Requirement is a restriction or a facility that a target may lack. It is named after the
// field that asks for it; "limits" stands for all that it holds. For those of setup, see [DevFeature].
type Requirement string

// The requirements that a spec can make.
const (
	CPUs        Requirement = "limits.cpus"
	Memory      Requirement = "limits.memory"
	Pids        Requirement = "limits.pids"
	Disk        Requirement = "limits.disk"
	Time        Requirement = "limits.time"
	Tokens      Requirement = "limits.tokens"
	Mounts      Requirement = "mounts"
	Writable    Requirement = "mounts.rw"
	Egress      Requirement = "egress"
	Secrets     Requirement = "secrets"
	SecretFiles Requirement = "secrets.file"
	Ports       Requirement = "ports"
	Setup       Requirement = "setup"
	Services    Requirement = "services"
	RootService Requirement = "services.root"
	DockerAPI   Requirement = "containers"
	Sudo        Requirement = "sudo"
	Git         Requirement = "git"
)

// The requirements that every sandbox must meet. No waiver can name them.
const (
	Files      Requirement = "files"
	Network    Requirement = "network"
	Privileges Requirement = "privileges"
	Syscalls   Requirement = "syscalls"
)

// HostRoot is image "host". It cannot be waived, but a target's override can name another image.
const HostRoot Requirement = "image"

// Promises lists the requirements that every sandbox must meet.
func Promises() []Requirement { return []Requirement{Files, Network, Privileges, Syscalls} }

// AllRequirements lists all that any spec can ask of a target.
func AllRequirements() []Requirement {
	return append(Promises(), Egress, Git, Secrets, SecretFiles, Mounts, Writable, Ports, Setup,
		Services, RootService, DockerAPI, Sudo, CPUs, Memory, Pids, Disk, Time, Tokens, HostRoot)
}

// WaivedBy reports whether one of the waivers covers f. None covers [Tokens], which every target enforces.
func (f Requirement) WaivedBy(waivers []Requirement) bool {
	return f != Tokens && slices.ContainsFunc(waivers, func(w Requirement) bool {
		return f == w || strings.HasPrefix(string(f), string(w)+".")
	})
}

// Requirements lists what p asks of a target.
func (p *Plan) Requirements() []Requirement {
	requirements := append(Promises(), p.Limits.Requirements()...)
	if len(p.Mounts) > 0 {
		requirements = append(requirements, Mounts)
	}
	if slices.ContainsFunc(p.Mounts, Mount.Writable) {
		requirements = append(requirements, Writable)
	}
	if len(p.Egress)+len(p.Prepare.Egress) > 0 {
		requirements = append(requirements, Egress)
	}
	if len(p.Git)+len(p.Prepare.Git) > 0 {
		requirements = append(requirements, Git)
	}
	if len(p.AllSecrets()) > 0 {
		requirements = append(requirements, Secrets)
	}
	if slices.ContainsFunc(p.AllSecrets(), Secret.InFile) {
		requirements = append(requirements, SecretFiles)
	}
	if !p.Setup.Idle() {
		requirements = append(requirements, Setup)
	}
	if len(p.Ports) > 0 {
		requirements = append(requirements, Ports)
	}
	if len(p.Services) > 0 {
		requirements = append(requirements, Services)
	}
	if slices.ContainsFunc(p.Services, func(s Service) bool { return s.Root }) {
		requirements = append(requirements, RootService)
	}
	if p.Containers != nil {
		requirements = append(requirements, DockerAPI)
	}
	if p.Sudo {
		requirements = append(requirements, Sudo)
	}
	return requirements
}

// ImageFor returns the image that target t runs. It is part of p, and never nil.
func (p *Plan) ImageFor(t Target) *Image {
	if image := p.Overrides[t].Image; image != nil {
		return image
	}
	return &p.Image
}
