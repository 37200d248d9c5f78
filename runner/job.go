package runner

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/supervise"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/runner/internal/tokens"
	"github.com/agentspec/agentspec/targets"
)

// A Job is an artifact and what to do with it. Only Artifact is required.
type Job struct {
	// Artifact comes from [targets.Lower]. The caller must have had its grants approved.
	Artifact *targets.Artifact
	// MountSources holds the approved real path for the source of each of its mounts. A source that would undo
	// another guard is refused, such as the home directory, a git directory or one that holds a socket.
	MountSources map[string]string
	// SecretSources says by name where each of its secrets is read from, with real paths.
	SecretSources map[string]plan.SecretSource
	// TLSOnly names the brokered secrets that are sent over verified TLS only, and not in plain HTTP even to loopback.
	// A stored login is treated so without being named.
	TLSOnly []string
	// DeniedHosts are hosts to which no registry can lead the pull of a container's image.
	DeniedHosts []egress.Pattern
	// MayUseLogin reports whether an image, a Feature or a package may be fetched with the user's login
	// to its registry. If it is nil, all may be.
	MayUseLogin func(plan.Private) bool
	// KernelSource is the URL or the real path of its kernel, if it boots one.
	KernelSource string
	// NPMRegistry is the URL of the registry from which its agent is fetched, if npm's own settings name none.
	NPMRegistry string
	// Spec and Lock are the real paths of those files, which no change may reach unmarked.
	// If they are empty, they follow from the file that the artifact's Plan was read from. A workspace.root needs Spec.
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
	// OneOff is what the user has granted to this run alone, which is kept for [Run.OneOff]. The artifact must have it all
	// already, except for the variables: the command and prepare get those on top of the artifact's.
	OneOff plan.OneOff
	// Terms are kept for [Run.Terms].
	Terms Terms
	// Grantable, if set, has the agent's denied requests held for up to a minute while the user answers. It reports
	// whether the user could make a grant, such as that of a [Held]. If they could not, the request is denied at once.
	Grantable func(grant string) bool
	// Temporary sets the field of that name in the run's [Info].
	Temporary bool
	// Budget, if set, bounds its tokens together with those of other jobs. The artifact's own limit holds too.
	Budget *TokenBudget
	// Dir is where the command starts, relative to the spec's directory in the workspace.
	Dir string

	// Resume names a run to go on with, in the place of a new one.
	Resume string
	// Sync, with Resume, first brings in what the user has changed since.
	Sync bool
	// ThreeWay, with Sync, leaves conflicts in the sandbox for the agent to resolve. Without it, they are an error.
	ThreeWay bool
	// From is a git revision to take in the place of the work tree.
	From string
	// Fork, if set, is the point whose files, commits and conversation the run starts with, in the place of the work tree.
	// Its changes are then all the work since the baseline of the run that it names.
	Fork Point
	// Foreign says that the workspace is someone else's, such as a pull request's.
	// Neither what prepare makes of it nor its caches are kept for later runs.
	Foreign bool

	// Stdin, Stdout and Stderr are the command's; Stderr also shows progress. Nil stands for the null
	// device. The command gets a terminal if the first two are one.
	Stdin, Stdout, Stderr *os.File
	// Apart, if set, gives the command streams of its own in the place of those.
	Apart Apart
	// Alerts say how the user is told that the run wants them.
	Alerts Alerts
	// Started, if set, is called once the command has begun.
	Started func(Info)
	// Counted, if set, is called with the run's count when that has changed, about once a second at most.
	Counted func(Tokens)
	// Notify, if set, takes the place of the function given to [New], for this job.
	Notify func(message string)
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

// files returns the job's streams, with the null device for each that is nil.
func (job Job) files() (terminal.Files, error) {
	null, err := nullDevice()
	return terminal.Files{In: cmp.Or(job.Stdin, null), Out: cmp.Or(job.Stdout, null), Err: cmp.Or(job.Stderr, null)}, err
}

// accept translates a caller's job, and returns the supervisor that speaks for it.
func (r *Runner) accept(job Job) (supervise.Supervisor, supervise.Job, error) {
	s := r.supervisor
	if job.Notify != nil {
		s.Workspace.Notify = job.Notify
	}
	if job.Artifact == nil || artifact.Unseal(job.Artifact) == nil {
		return s, supervise.Job{}, errors.New("the job has no artifact from targets.Lower")
	}
	if job.Fork != (Point{}) && (job.Resume != "" || job.From != "") {
		return s, supervise.Job{}, errors.New("a job that forks a run neither resumes one nor starts from a revision")
	}
	files, err := job.files()
	if err != nil {
		return s, supervise.Job{}, err
	}
	accepted := supervise.Job{
		Artifact: artifact.Unseal(job.Artifact), MountSources: job.MountSources, SecretSources: job.SecretSources,
		TLSOnly: job.TLSOnly, DeniedHosts: job.DeniedHosts, MayUseLogin: job.MayUseLogin, KernelSource: job.KernelSource,
		Spec: job.Spec, Lock: job.Lock, SetupTargets: job.SetupTargets, NPMRegistry: job.NPMRegistry,
		Name: job.Name, Command: job.Command, Agent: supervise.AgentStart(job.Agent), Env: job.Env, Dir: job.Dir,
		Resume: job.Resume, Sync: job.Sync, ThreeWay: job.ThreeWay, From: job.From, Fork: state.Point(job.Fork), Untrusted: job.Foreign,
		Terms: state.Terms(job.Terms), Grantable: job.Grantable,
		OneOff: job.OneOff, Temporary: job.Temporary, Detached: job.Apart != "", Progress: files.Err,
		Alerts: supervise.Alerts(job.Alerts),
	}
	if job.Budget != nil {
		accepted.SharedBudget = job.Budget.budget
	}
	if job.Counted != nil {
		accepted.Counted = func(count tokens.Count) { job.Counted(Tokens(count)) }
	}
	if err := accepted.PlaceIn(s.Workspace.Path); err != nil {
		return s, supervise.Job{}, err
	}
	if job.Apart == OnConsole {
		columns, rows := terminal.Size(files.In)
		accepted.Console = &channel.Size{Columns: columns, Rows: rows}
	}
	return s, accepted, nil
}

// Check reports why this host could not run job as its artifact says, if it could not. It starts nothing.
func (r *Runner) Check(ctx context.Context, job Job) error {
	s, accepted, err := r.accept(job)
	if err != nil {
		return err
	}
	return s.Check(r.logged(ctx), accepted)
}

// Ask runs a job for its standard output alone, of up to 1 MiB. The job gets an empty workspace and no
// input, and nothing of it is kept. It is an error if the command does not exit 0.
func (r *Runner) Ask(ctx context.Context, job Job) (string, error) {
	s, accepted, err := r.accept(job)
	if err != nil {
		return "", err
	}
	return s.Ask(r.logged(ctx), accepted)
}

// Bundle fills dir, which must be new or empty, with a bundle that the target's
// stock runtime runs by itself, for this user on this host. It returns the
// command that does so from within dir. Such a bundle has no egress and no secrets.
func (r *Runner) Bundle(ctx context.Context, job Job, dir string) (command []string, err error) {
	s, accepted, err := r.accept(job)
	if err != nil {
		return nil, err
	}
	return s.Bundle(r.logged(ctx), accepted, dir)
}

// BuildImage builds the Dockerfile of a job, unless the cache has an image from the
// same inputs, and returns the pin with which to lower the Plan again. The build
// is not confined by the sandbox, so the caller must have the user's approval.
// It is refused if it could use one of the unapproved paths of the workspace.
func (r *Runner) BuildImage(ctx context.Context, job Job, unapproved []string) (*plan.Pin, error) {
	s, accepted, err := r.accept(job)
	if err != nil {
		return nil, err
	}
	return s.BuildDockerfile(r.logged(ctx), accepted, unapproved, r.guard(accepted.Progress))
}
