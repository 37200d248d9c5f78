package runner

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/targets"
)

// A Job is an artifact and what to do with it. Only Artifact is required.
type Job struct {
	// Artifact comes from [targets.Lower]. The caller must have had its grants approved.
	Artifact *targets.Artifact
	// MountSources holds the approved real path for the source of each of its mounts.
	MountSources map[string]string
	// SecretSources says by name where each of its secrets is read from, with real paths.
	SecretSources map[string]plan.SecretSource
	// TLSOnly names the brokered secrets that are sent over verified TLS only, and not in plain HTTP even to loopback.
	// A stored login is treated so without being named.
	TLSOnly []string
	// MayUseLogin reports whether an image, a Feature or a package may be fetched with the user's login
	// to its registry. If it is nil, all may be.
	MayUseLogin func(plan.Private) bool
	// KernelSource is the URL or the real path of its kernel, if it boots one.
	KernelSource string
	// Spec and Lock are the real paths of those files, which no change may reach unmarked.
	Spec, Lock string
	// SetupTargets are the targets that may add to the image on this machine, in order of preference,
	// if the artifact's own cannot. With none, such a job can have neither setup nor an agent to install.
	SetupTargets []targets.Target

	// Name is the run's: up to 64 letters, digits, dots, dashes and underscores. It is its number if empty.
	Name string
	// Command takes the place of the artifact's own command or agent.
	Command []string
	// Agent says how the artifact's agent is started, if there is no Command.
	Agent AgentStart
	// Env holds NAME=VALUE, on top of the artifact's variables.
	Env []string
	// Dir is where the command starts, relative to the workspace.
	Dir string

	// Resume names a run to go on with, in the place of a new one.
	Resume string
	// Sync, with Resume, first brings in what the user has changed since.
	Sync bool
	// From is a git revision to take in the place of the work tree.
	From string
	// Foreign says that the workspace is someone else's, such as a pull request's.
	// Neither what prepare makes of it nor its caches are kept for later runs.
	Foreign bool

	// Stdin, Stdout and Stderr are the command's; Stderr also shows progress. Nil stands for the null
	// device. The command gets a terminal if the first two are one.
	Stdin, Stdout, Stderr *os.File
	// Apart, if set, gives the command streams of its own in the place of those.
	Apart Apart
	// Started, if set, is called once the command has begun.
	Started func(Info)
	// Notify, if set, takes the place of the function given to [New], for this job.
	Notify func(message string)

	artifact *artifact.Artifact // Artifact's content, and later a copy that names the finished image
	imageDir string             // for building a layer: the image below it
	build    func(context.Context, *supervisor, sandbox.Guest) error
}

// An AgentStart says how a job's agent is started.
type AgentStart struct {
	Prompt   string   // empty for a conversation at the terminal
	Args     []string // after the spec's own
	Launcher []string // in place of its program's name, for an installation of the host's
}

// An Apart says where the output goes of a run that has none of the caller's streams. [Run.Output] gives it later.
type Apart string

// The ways to run apart.
const (
	OnConsole Apart = "console" // a terminal of its own, to which [Run.Attach] leads
	ToFile    Apart = "file"    // no terminal, and no input
)

var nullDevice = sync.OnceValues(func() (*os.File, error) { return os.OpenFile(os.DevNull, os.O_RDWR, 0) })

// accept fills in what a caller's job leaves out, and returns the runner that speaks for it.
func (r *Runner) accept(job *Job) (*Runner, error) {
	if job.artifact == nil && job.Artifact != nil {
		job.artifact = artifact.Unseal(job.Artifact)
	}
	if job.artifact == nil {
		return nil, errors.New("the job has no artifact from targets.Lower")
	}
	null, err := nullDevice()
	job.Stdin, job.Stdout, job.Stderr = cmp.Or(job.Stdin, null), cmp.Or(job.Stdout, null), cmp.Or(job.Stderr, null)
	if job.Notify != nil {
		r = new(*r)
		r.notify = job.Notify
	}
	return r, err
}

func (job Job) mayUseLogin(p plan.Private) bool { return job.MayUseLogin == nil || job.MayUseLogin(p) }

// loginFor says how the image or the Feature called ref is fetched.
func (job Job) loginFor(ref string) pins.Login {
	return pins.Login(job.mayUseLogin(pins.Repository(ref)))
}

// onlyProbes reports whether nothing but the guest's own probes will run, which must also do so in a sandbox that is broken.
func (job Job) onlyProbes() bool {
	return len(job.Command) > 1 && job.Command[0] == inside.Guest && job.Command[1] == "probe" &&
		job.build == nil && len(job.artifact.Run.Prepare.Run) == 0
}
