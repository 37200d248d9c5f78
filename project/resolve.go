package project

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// A Resolved is all that one run would be given on this host: the user's own grants, the real paths, the target and the artifact.
type Resolved struct {
	spec      *personal
	request   Request
	workspace *Workspace
	job       runner.Job

	starting sync.Mutex // held while a start checks the host and builds the image
	built    runner.Job // job, once its image is there
}

// Resolve settles a request for this host. It reads no secret and starts no run. If the user's own additions
// need pinning it does that, and like [Project.Pin] may ask for approval of a login.
func (p *Pinned) Resolve(ctx context.Context, request Request) (*Resolved, error) {
	if p.spec == nil {
		return nil, errNotOpened
	}
	ctx, end := p.spec.options.begin(ctx, "resolve")
	defer end()
	request = request.settled()
	if err := request.check(); err != nil {
		return nil, err
	}
	workspace, err := OpenWorkspace(p.spec.WorkspaceRoot(), p.spec.options)
	if err != nil {
		return nil, err
	}
	if err := p.checkRequest(ctx, workspace, request); err != nil {
		return nil, err
	}
	r := &Resolved{request: request, workspace: workspace}
	if request.Resume != "" {
		if err := r.follow(request.Resume, p.spec.Plan().Agent); err != nil {
			return nil, err
		}
	}
	if request.forks() {
		if err := r.settleFork(ctx, p.spec.Plan().Agent); err != nil {
			return nil, err
		}
	}
	if err := r.settleOneOff(p.spec.options); err != nil {
		return nil, err
	}
	if r.spec, err = p.spec.personalize(ctx, r.request.Agent, r.request.OneOff); err != nil {
		return nil, err
	}
	if err := r.spec.resolveMounts(ctx, compiler.MountsPresent); err != nil {
		return nil, err
	}
	if r.spec.Clipboard() {
		workspace.runs.AllowClipboard()
	}
	listed := r.request.Targets
	if len(listed) == 0 {
		listed = r.spec.Plan().Targets
	}
	jobFor := func(t targets.Target) (runner.Job, error) { return r.spec.job(ctx, t) }
	r.job, err = r.spec.options.chooseTarget(ctx, r.workspace.runs, listed, jobFor)
	if err != nil {
		return nil, err
	}
	if err := r.settleCommand(ctx); err != nil {
		return nil, err
	}
	r.job.Alerts = runner.Alerts(r.spec.Notify())
	r.job.Name = request.Name
	r.job.Temporary = request.Temporary
	r.job.Resume = request.Resume
	r.job.Sync = request.Sync
	r.job.ThreeWay = request.ThreeWay
	r.job.From = request.From
	r.job.Fork = r.request.Fork
	if request.Ask {
		r.job.Grantable = r.grantable(ctx)
	}
	return r, nil
}

func (p *Pinned) checkRequest(ctx context.Context, workspace *Workspace, request Request) error {
	if request.Name != "" && request.Batch == nil {
		if err := workspace.batches.CheckFree(request.Name); err != nil {
			return err
		}
	}
	if !request.copiesWorkTree() {
		return nil
	}
	return p.spec.CheckIgnored(ctx)
}

// settleFork pins the point, so that all the runs of a batch start from the same files.
func (r *Resolved) settleFork(ctx context.Context, own *plan.Agent) (err error) {
	r.request.Fork, err = r.workspace.runs.Pin(ctx, r.request.Fork)
	if err != nil {
		return err
	}
	return r.follow(r.request.Fork.Run, own)
}

// follow takes the target and the agent of the run that is to be resumed or forked, where the request names none.
func (r *Resolved) follow(name string, own *plan.Agent) error {
	run, err := r.workspace.runs.Find(name)
	if err != nil {
		return err
	}
	was := run.Info()
	if len(r.request.Targets) == 0 {
		r.request.Targets = []plan.Target{was.Target}
	}
	if r.request.Agent == "" && (own == nil || own.Name != was.Agent) {
		r.request.Agent = was.Agent
	}
	return nil
}

// settleCommand gives the job its command, or else checks that its agent can start.
func (r *Resolved) settleCommand(ctx context.Context) error {
	request := r.request
	agent := r.spec.Plan().Agent
	if agent == nil && request.Prompt != "" {
		return &advice.Error{Err: ErrNoAgent, Hint: `add  agent: "claude"  to it, or name one`}
	}
	if agent == nil {
		r.setCommand(slices.Concat(request.Command, request.Args))
		return nil
	}
	startsAgent := len(request.Command) == 0
	if (request.Prompt != "" || request.Batch != nil && startsAgent) && agent.Commands.Headless == nil {
		return advice.Errorf("add  commands: headless  to its definition", "agent %s %w", agent.Name, ErrNotHeadless)
	}
	if r.spec.Plan().ImageFor(r.Target()).Kind == plan.HostImage {
		if err := r.mountAgent(ctx, startsAgent); err != nil {
			return err
		}
	}
	r.setCommand(request.Command)
	r.job.Agent.Prompt = request.Prompt
	r.job.Agent.Args = request.Args
	if !startsAgent {
		return nil
	}
	if len(agent.Credentials) > 0 && !slices.ContainsFunc(agent.Credentials, r.spec.provides) {
		hint := fmt.Sprintf("store one with  agentspec login %s  or set %s", agent.Name, text.Join(agent.Credentials, "or"))
		if slices.Equal(agent.Credentials, []string{plan.ChatGPTLogin}) {
			hint = "sign in to your ChatGPT plan, with  agentspec login " + agent.Name
		}
		return advice.Errorf(hint, "agent %s has no credential", agent.Name)
	}
	if request.Batch != nil && slices.Contains(request.Batch.Prompts, "") {
		return &advice.Error{Err: ErrNoPrompt, Hint: "give each task a prompt"}
	}
	return nil
}

func (r *Resolved) setCommand(command []string) {
	if len(command) > 0 {
		r.job.Command = command
		r.job.Dir = r.request.Dir
	}
}

// mountAgent shows the sandbox the user's own installation of the agent, and lowers the Plan again with that.
func (r *Resolved) mountAgent(ctx context.Context, needed bool) error {
	name := r.spec.Plan().Agent.Program()
	launcher := r.spec.mountInstallation()
	if err := r.spec.resolveMounts(ctx, compiler.MountsPresent); err != nil {
		return err
	}
	if launcher == nil && needed && !strings.Contains(name, "/") {
		const hint = "install it, or name an image, to which agentspec can add it"
		return advice.Errorf(hint, `image "host" takes %s from this machine, where it is not on PATH`, name)
	}
	t, err := targets.Lookup(r.Target())
	if err != nil {
		return err
	}
	if r.job, err = r.spec.job(ctx, t); err != nil {
		return err
	}
	r.job.Agent.Launcher = launcher
	return nil
}

// Target returns the one that was chosen.
func (r *Resolved) Target() plan.Target { return r.job.Artifact.Target }

// Grants lists all the access that needs approval, whether or not it has it.
func (r *Resolved) Grants(ctx context.Context) ([]Grant, error) {
	_, now, err := r.spec.approvals(ctx, nil)
	return r.spec.describe(now.Grants), err
}

// StaleArtifact returns the directory of the target's checked-in artifact if that is not what the spec gives, and otherwise "".
func (r *Resolved) StaleArtifact() string {
	out := r.spec.artifactDir()
	dir := out.Path(r.Target())
	if _, err := os.Lstat(dir); err != nil || r.spec.options.Revision != "" {
		return ""
	}
	t, _ := targets.Lookup(r.Target()) // it has been chosen
	if r.spec.oneOff.Image != "" {     // The spec's image may not be pinned, and the user knows that another runs.
		return ""
	}
	if a, err := targets.Lower(r.spec.checkedIn, t); err == nil && len(out.Compare(a)) == 0 {
		return ""
	}
	return dir
}
