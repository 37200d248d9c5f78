// Package artifact holds what a target makes of a Plan and what the runner executes.
//
// An [Artifact] is the same on every machine. [Artifact.Bind] joins it with the
// facts of one [Host] to give a [Launch]. Package targets is the public face of both.
package artifact

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
)

// Version is the version of run.json's format.
const Version = 1

// ServicesDir holds a directory for each service, among the files of an artifact.
const ServicesDir = "services"

// An Artifact is the contents of .agentspec/TARGET.
type Artifact struct {
	Target Target
	Run    Run
	Files  map[string][]byte // by name: run.json, access.md and the target's native file
	Source *diag.Source      // so that a host's refusal can point into the spec

	// Services holds the artifact of each service, in the order of Run.Services. Their files are also among Files, below services/NAME.
	Services []*Artifact
	// Container is the template of a container's sandbox, if Run.Containers is set: see [Artifact.ForContainer].
	// Its files are also among Files, below container.
	Container *Artifact

	// MountsSearched says that its mounts have just been searched for sockets, so that the runner need not walk them again.
	MountsSearched bool

	// The images of every target and the spec's kernel, whose files no change may reach unmarked.
	Images []plan.Image
	Kernel *plan.Kernel
}

// Run is run.json: all that the runner needs besides the native file.
type Run struct {
	Version       int                 `json:"version"`
	Target        plan.Target         `json:"target"`
	Image         plan.Image          `json:"image"`
	HostPaths     []string            `json:"hostPaths,omitempty"` // what the target or image "host" takes from the host, where present
	Agent         *plan.Agent         `json:"agent,omitempty"`
	AgentSettings []plan.AgentSetting `json:"agentSettings,omitempty"`
	Command       []string            `json:"command,omitempty"`
	// ImageEnv is NAME=VALUE in order, on top of the image's variables, to which a value may refer.
	ImageEnv  []string           `json:"imageEnv,omitempty"`
	Env       map[string]string  `json:"env"`              // variables on top of the image's
	RunEnv    map[string]string  `json:"runEnv,omitempty"` // further ones, which setup and prepare do not get
	ProxyEnv  map[string]string  `json:"proxyEnv"`         // variables that lead tools to the proxy; Env wins over them
	Workspace plan.Workspace     `json:"workspace"`
	Volumes   []Volume           `json:"volumes"`
	Setup     plan.Phase         `json:"setup,omitzero"`
	Prepare   plan.Phase         `json:"prepare,omitzero"`
	Sudo      bool               `json:"sudo,omitempty"`
	Processes []plan.Process     `json:"processes,omitempty"` // those of the spec's start
	Mounts    []plan.Mount       `json:"mounts"`              // with absolute paths
	Secrets   []plan.Secret      `json:"secrets"`             // with absolute paths, and no values
	Egress    egress.Rules       `json:"egress"`
	Git       plan.GitGrants     `json:"git,omitempty"`
	Ports     []uint16           `json:"ports,omitempty"`
	Limits    plan.Limits        `json:"limits"`
	VM        plan.VM            `json:"vm,omitzero"` // the VM settings that the target uses
	Waive     []plan.Requirement `json:"waive,omitempty"`

	Services []string   `json:"services,omitempty"` // the names of the run's services; sorted
	Service  *plan.Role `json:"service,omitempty"`  // set if this is a service's, as the spec has it: see [plan.Role.Settled]

	Containers *plan.Containers `json:"containers,omitempty"` // set if the agent has a Docker API

	Kubernetes plan.Kubernetes `json:"kubernetes,omitzero"`
	Platform   plan.Platform   `json:"platform,omitempty"` // set if the spec, and not the host, decides it

	Commands
}

// Commands are argument lists, run in the sandbox's directory. In an Artifact
// they may hold parameters.
type Commands struct {
	Before []Step `json:"before,omitempty"`
	// Start starts the sandbox. Unless there is a Vsock or a ChannelDrive, its standard input and output are the channel.
	Start []string `json:"start"`
	// Resumes says that Start is a relay to a guest that listens, and is run again if it ends.
	Resumes bool `json:"resumes,omitempty"`
	// Stop ends the sandbox without the channel. If it is empty, Start's process is killed.
	Stop []string `json:"stop,omitempty"`
	// Cleanup removes what the runtime left. It is safe to repeat.
	Cleanup [][]string `json:"cleanup,omitempty"`
	// AlwaysClean says that Cleanup also follows a Start that ended well.
	AlwaysClean bool `json:"alwaysClean,omitempty"`
	// HostEnv holds the commands' variables. A run adds those of the user's that the target names.
	HostEnv []string `json:"hostEnv,omitempty"`
}

// A Step readies a sandbox for its channel.
type Step struct {
	Args  []string `json:"args"`
	Input string   `json:"input,omitempty"` // a file of the sandbox's directory
	Mode  StepMode `json:"mode,omitempty"`
	Doing string   `json:"doing,omitempty"` // told to the user, if it can take long
}

// A StepMode says when the next step is taken. By default, that is once this one has succeeded.
type StepMode string

// The other modes.
const (
	Lasting  StepMode = "lasting"  // at once; it runs for as long as the sandbox does
	Repeated StepMode = "repeated" // once it has succeeded, however often it failed
)

// The parameters that every target may use.
const (
	IDParameter  = "${id}"  // the ID of one run
	DirParameter = "${dir}" // the sandbox's directory
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Variant returns the image's configuration for a platform. The host has an empty one.
func (r Run) Variant(p plan.Platform) plan.Variant {
	if r.Image.Pin == nil {
		return plan.Variant{}
	}
	return r.Image.Pin.Platforms[p]
}

// Environ returns the command's whole environment, sorted: a minimum, then the
// image's, the proxy's and the spec's. term is the value of TERM, or empty without a terminal.
func (r Run) Environ(p plan.Platform, term string) []string {
	env := map[string]string{"PATH": defaultPath, "LANG": "C.UTF-8"}
	for _, e := range r.Variant(p).Env {
		if name, value, ok := strings.Cut(e, "="); ok {
			env[name] = value
		}
	}
	dockerfile.Extend(env, r.ImageEnv)
	if term != "" {
		env["TERM"] = cmp.Or(env["TERM"], term)
	}
	maps.Copy(env, r.ProxyEnv)
	maps.Copy(env, r.Env)
	maps.Copy(env, r.RunEnv)
	var list []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

// DefaultCommand returns what runs when the user names nothing.
func (r Run) DefaultCommand(p plan.Platform) []string {
	for _, command := range [][]string{r.Command, r.Variant(p).Command} {
		if len(command) > 0 {
			return command
		}
	}
	return []string{"sh"}
}
