package supervise

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/deliver"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A run is one that this process supervises.
type run struct {
	Admitted
	wiring Wiring

	record *state.Run
	trees  []*trackedTree // the workspace, and then each copied mount
	vault  *secret.Vault
	main   *box   // runs the job's command
	boxes  []*box // all of the run's sandboxes, main first

	services  services
	processes processes
	entries   *runLog // see [run.log]

	identity func() string // the user's, as a git configuration
	roots    func() []byte // the certificates that the host trusts

	syncPlan   *syncPlan // nil unless there are edits of the user's to bring in
	fork       *forkPlan // nil unless the run is one, and starts for the first time
	included   included
	cacheKey   cache.Key
	coldCaches bool // one of them has not been saved yet
	ports      *portSet
	console    *terminal.Console // nil unless the job asks for one
	runDir     *os.File          // is held open, so that no later directory can have its inode
	closers    []func()

	checkpointInterval time.Duration

	enteredAsRoot atomic.Bool // the user has, with exec

	stop      func()
	stopped   chan struct{}
	recording sync.Mutex  // held while another command has the record brought up to date, and to take the guest away
	announced atomic.Bool // the command has begun, and the caller knows the run's name
}

// A trackedTree is a directory of the user's that the sandbox has a copy of, with the run or the part that records it.
type trackedTree struct {
	changes.Recorder
	baseline *workspace.Baseline // nil for a part whose mount the spec no longer has
}

// Run runs the job to its end and records its changes. An error that comes with a run is from after the command began.
// ctx cancels the preparations. From then on, the wiring is the way to end the run.
func (a *Admitted) Run(ctx context.Context, wiring Wiring) (*state.Run, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &run{Admitted: *a, wiring: wiring, stopped: make(chan struct{})}
	defer r.close()
	r.stop = sync.OnceFunc(func() {
		cancel(errors.New("the run was stopped"))
		close(r.stopped)
	})
	r.watchStop()
	r.roots = inBackground(func() []byte { return proxy.HostRoots(os.Getenv) })
	r.identity = inBackground(func() string { return gitIdentity(ctx, a.repo) })

	if err := r.open(ctx); err != nil {
		if r.record != nil && !r.job.resumes() { // It was listed while its image was built.
			err = errors.Join(err, r.record.Remove())
		}
		return nil, err
	}
	if err := r.setUp(ctx); err != nil {
		undoErr := r.undoSetUp()
		return nil, errors.Join(err, undoErr)
	}
	var tidying sync.WaitGroup
	defer tidying.Wait()
	// Tidying could drop the run that further forks of a batch are to start from.
	if tidier := a.supervisor.tidier; tidier != nil && r.fork == nil {
		tidying.Go(func() { tidier.Tidy(ctx, a.supervisor.Workspace) })
	}
	wasDeleted := r.watchDirectory(ctx)
	outcome, err := r.execute(ctx)
	if wasDeleted() {
		return nil, r.errDeleted()
	}
	return r.finish(ctx, outcome, err)
}

// inBackground starts on a value that will be needed later, and returns the function that waits for it.
func inBackground[T any](compute func() T) func() T {
	value := sync.OnceValue(compute)
	go value()
	return value
}

func (r *run) watchStop() {
	ended := make(chan struct{})
	r.onClose(func() { close(ended) })
	go func() {
		select {
		case <-r.wiring.Stop:
			r.stop()
		case <-ended:
		}
	}()
}

func (r *run) workspace() state.Workspace { return r.supervisor.Workspace }

func (r *run) onClose(f func()) { r.closers = append(r.closers, f) }

func (r *run) closeLater(c io.Closer) { r.onClose(func() { c.Close() }) }

func (r *run) close() {
	for _, f := range slices.Backward(r.closers) {
		f()
	}
}

// announce tells the caller that a stage begins.
func (r *run) announce(stage string) {
	if r.wiring.Stage != nil {
		r.wiring.Stage(stage)
	}
}

// stage announces a stage, and returns the function that logs how long it took.
func (r *run) stage(ctx context.Context, name string) (end func()) {
	r.announce(name)
	return debug.Stage(ctx, name)
}

func (r *run) track(record *state.Run) *trackedTree {
	t := &trackedTree{Recorder: changes.Recorder{Run: record}}
	r.trees = append(r.trees, t)
	return t
}

func (r *run) recorders() []*changes.Recorder {
	all := make([]*changes.Recorder, len(r.trees))
	for i, t := range r.trees {
		all[i] = &t.Recorder
	}
	return all
}

// open gathers all that can fail without a trace, and then makes the run's record or takes the one to resume.
func (r *run) open(ctx context.Context) error {
	ctx = secret.Share(ctx) // The agent and a service may have the same secret.
	facts, err := r.supervisor.hostFacts(ctx, r.job, r.repo)
	if err != nil {
		return err
	}
	r.checkpointInterval, err = checkpointInterval()
	if err != nil {
		return err
	}
	facts.ID = state.NewID()
	if r.job.resumes() {
		if err := r.reopen(ctx); err != nil {
			return err
		}
		facts.Again = facts.ID[len(facts.ID)-5:]
		facts.ID = r.record.ID
	}
	img, err := r.finishImage(ctx, facts.ID, facts.Platform)
	if err != nil {
		return err
	}
	r.cacheKey, err = r.job.cacheKey(r.workspace(), facts.Platform)
	if err != nil {
		return err
	}
	r.cacheKey = r.cacheKey.From(r.job.specDir)
	if err := r.openServices(ctx, facts.ID); err != nil {
		return err
	}
	r.vault, err = r.openVault(ctx, img.Artifact.Run.Secrets, facts.ID)
	if err != nil {
		return err
	}
	if err := r.readIncluded(); err != nil {
		return err
	}
	if err := r.openFork(ctx); err != nil {
		return err
	}
	process := commandProcess(r.job, img.Artifact.Run, facts.Platform, r.term())
	if r.term() != "" && !r.job.Detached && r.wiring.Stdio.Own != nil {
		process.Abilities = abilities(img.Artifact.Run, terminal.Abilities())
	}
	if err := r.describe(ctx, facts.ID, process.Command); err != nil {
		return err
	}
	facts.Dir = r.record.SandboxDir()
	r.main = &box{
		Site: deliver.Site{
			Dir: facts.Dir, ImageDir: img.Dir, Artifact: img.Artifact, Host: facts,
			Dirs: r.workspace().Dirs, Notify: r.workspace().Tell,
		},
		process: process,
	}
	r.boxes = append(r.boxes, r.main)
	return nil
}

// ensureRecord makes the record of a run that has none yet.
func (r *run) ensureRecord(ctx context.Context, id string, command []string) error {
	if r.record != nil {
		return nil
	}
	record, lock, err := r.workspace().Create(ctx, state.Record{
		Info:     state.Info{Name: r.job.Name, Target: r.job.Artifact.Target.Name, Command: command, Started: time.Now()},
		ID:       id,
		Spec:     store.Path(r.job.Spec),
		Retained: r.job.Detached && r.job.Console == nil,
	})
	if err != nil {
		return err
	}
	r.closeLater(lock)
	r.record = record
	r.track(record)
	return nil
}

// describe makes the record unless the run is resumed, and notes in it what this start runs.
func (r *run) describe(ctx context.Context, id string, command []string) error {
	a := r.job.Artifact
	command = masked(command, r.vault)
	if err := r.ensureRecord(ctx, id, command); err != nil {
		return err
	}
	r.trees[0].Vault = r.vault
	r.record.Target = a.Target.Name
	r.record.Command = command
	r.record.Temporary = r.job.Temporary
	if prompt := r.job.Agent.Prompt; prompt != "" {
		r.record.Prompt = r.vault.Needles().MaskString(prompt)
	}
	if a.Run.Agent != nil {
		r.record.Agent = a.Run.Agent.Name
	}
	r.record.HasSecrets = r.record.HasSecrets || len(r.vault.Needles()) > 0
	return nil
}

// setUp makes the sandbox's directory, and saves all that another process would need to clean up after this one.
func (r *run) setUp(ctx context.Context) error {
	if err := r.holdDirectory(); err != nil {
		return err
	}
	// The socket comes first, so that a run can be stopped while it is being set up.
	if err := r.connectStdio(); err != nil {
		return err
	}
	if err := r.listen(ctx); err != nil {
		return err
	}
	b := r.main
	if err := b.Reset(); err != nil {
		return err
	}
	if err := r.record.ClearAddedRules(); err != nil {
		return err
	}
	if err := r.openNetwork(b); err != nil {
		return err
	}
	if err := r.provideVolumes(ctx, b); err != nil {
		return err
	}
	if err := r.planSync(ctx); err != nil {
		return err
	}
	r.noteConversations()
	if err := r.planFork(ctx); err != nil {
		return err
	}
	if err := r.planIncluded(ctx); err != nil {
		return err
	}
	if err := r.watchSpec(ctx); err != nil {
		return err
	}
	if err := r.makeLaunch(ctx, b); err != nil {
		return err
	}
	if err := r.checkBrokered(ctx); err != nil {
		return err
	}
	if err := r.setUpServices(ctx); err != nil {
		return err
	}
	r.listProcesses()
	if err := r.writeAgentSettings(); err != nil {
		return err
	}
	if err := r.record.SetOneOff(r.job.OneOff); err != nil {
		return err
	}
	return r.saveAsRunning()
}

// makeLaunch settles how a sandbox is started, and completes its directory for that.
func (r *run) makeLaunch(ctx context.Context, b *box) error {
	defer r.stage(ctx, "deliver the image")()
	if err := b.Bind(ctx); err != nil {
		return err
	}
	relocate(&b.process, b.Launch.Root)
	if err := b.WriteEntries(); err != nil {
		return err
	}
	if err := r.linkVolumes(b); err != nil {
		return err
	}
	if b.Launch.Drives == nil {
		return nil
	}
	return b.MakeDrives(ctx, r.job.KernelSource)
}

// saveAsRunning saves the parts and then the run, which lists them.
func (r *run) saveAsRunning() error {
	r.record.Unprepared = r.fork != nil || !r.job.resumes() && len(r.job.Artifact.Run.Prepare.Run) > 0
	for _, t := range slices.Backward(r.trees) {
		var sandboxes []state.Sandbox
		if !t.IsPart() {
			for _, b := range r.boxes {
				sandboxes = append(sandboxes, state.Sandbox{Dir: filepath.Base(b.Dir), Commands: b.Launch.Commands})
			}
		}
		if err := t.Start(sandboxes); err != nil {
			return err
		}
		if err := t.SetActive(); err != nil {
			return err
		}
		if err := t.Save(); err != nil {
			return err
		}
	}
	return nil
}

// undoSetUp removes a new run that could not start. A resumed one is left as it was, without any new part.
func (r *run) undoSetUp() error {
	if !r.job.resumes() {
		return r.record.RemoveWithParts()
	}
	var errs []error
	for _, t := range r.trees {
		errs = append(errs, t.Load())
		if t.State == state.Preparing {
			errs = append(errs, t.Remove())
		}
	}
	return errors.Join(errs...)
}
