// Package supervise holds one run from its start to its end.
//
// Begin with [Supervisor.Admit], which refuses what no run may have, and [Admitted.Run], which goes through the stages.
// A run has the record, the secrets, the user's files and the control socket. A box has what belongs to one of the
// run's sandboxes: its directory, its launch, its guest and its way out. The main box runs the job's command.
//
// Nothing here takes the signals or the terminal of the process, except through the [Wiring] that it is given.
package supervise

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/tokens"
	"github.com/agentspec/agentspec/targets"
)

// A Supervisor starts the runs of one workspace. Several goroutines may use it at once, and it may be copied.
type Supervisor struct {
	Workspace state.Workspace

	engines *engines
	tidier  *cache.Tidier // nil for a workspace that is thrown away
}

// New returns the supervisor for a workspace.
func New(w state.Workspace) Supervisor {
	return Supervisor{Workspace: w, engines: &engines{known: map[plan.Target]artifact.Engine{}}, tidier: &cache.Tidier{}}
}

// A Job is an artifact and what to do with it. The type of that name in package runner describes most fields.
type Job struct {
	specDir string // see [Job.PlaceIn]

	Artifact      *artifact.Artifact
	MountSources  map[string]string
	SecretSources map[string]plan.SecretSource
	TLSOnly       []string
	DeniedHosts   []egress.Pattern
	MayUseLogin   func(plan.Private) bool
	KernelSource  string
	NPMRegistry   string
	Spec, Lock    string
	SetupTargets  []targets.Target

	Name    string
	Command []string
	Agent   AgentStart
	Env     []string
	Dir     string

	Terms     state.Terms
	Grantable func(grant string) bool

	OneOff    plan.OneOff
	Temporary bool
	Alerts    Alerts

	SharedBudget *tokens.Budget
	Counted      func(tokens.Count)

	Resume    string
	Sync      bool
	ThreeWay  bool
	From      string
	Fork      state.Point
	Untrusted bool

	// Detached gives the command streams of its own, whose output is kept.
	Detached bool
	// Console, with Detached, makes those a terminal of that size.
	Console *channel.Size
	// Progress shows how downloads and steps go. It must be set.
	Progress *os.File

	imageDir string      // if it is set, the job runs in this image as it is
	layer    *layerSteps // if it is set, the job builds a layer before its command
}

// An AgentStart says how a job's agent is started.
type AgentStart struct {
	Prompt   string
	Args     []string
	Launcher []string
}

func (job Job) resumes() bool { return job.Resume != "" }

// onlyProbes reports whether nothing but the guest's own probes will run, which must also do so in a sandbox that is broken.
func (job Job) onlyProbes() bool {
	probes := len(job.Command) > 1 && job.Command[0] == inside.Guest && job.Command[1] == "probe"
	return probes && job.layer == nil && len(job.Artifact.Run.Prepare.Run) == 0
}

// Wiring joins a run to whoever started it. Only Stdio is required.
type Wiring struct {
	// Stdio is the command's, unless the job is detached.
	Stdio sandbox.Stdio
	// Stop cancels the preparations, or has the effect of SIGTERM.
	Stop <-chan struct{}
	// Signals is called when the sandbox starts, and returns the command's signals. They are released when it is gone.
	Signals func() (signals <-chan os.Signal, release func())
	// Interruptible derives the context in which the last changes are recorded. Without it, nothing interrupts that.
	Interruptible func(context.Context) (context.Context, context.CancelFunc)

	// These are told what happens. Request must not block.
	Stage   func(name string)
	Started func(state.Info)
	Request func(audit.Entry)
}

// An Admitted is a job that has passed the guards.
type Admitted struct {
	supervisor Supervisor
	job        Job
	repo       git.Repo
}

// Admit refuses a job that this host cannot or must not run. It leaves no trace.
func (s Supervisor) Admit(ctx context.Context, job Job) (*Admitted, error) {
	defer debug.Stage(ctx, "admit")()
	if err := checkWorkspace(s.Workspace); err != nil {
		return nil, err
	}
	if err := host.Installed(job.Artifact.Target); err != nil {
		return nil, err
	}
	repo, err := git.Discover(ctx, s.Workspace.Path)
	if err != nil {
		return nil, err
	}
	if err := checkExposure(ctx, s.Workspace, repo, job); err != nil {
		return nil, err
	}
	return &Admitted{supervisor: s, job: job, repo: repo}, nil
}
