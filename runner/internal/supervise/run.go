package supervise

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/runner/internal/tokens"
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
	turns     turns
	entries   *runLog // see [run.log]
	meter     *tokens.Meter
	denials   atomic.Pointer[denials] // nil until the run is being set up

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

	commandIsDue  atomic.Bool // prepare is over, and all else that comes before the command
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
	defer r.lastNotifications(ctx)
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
	r.endTurns()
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

// editRecord saves a change to the record of a run that is going on, also if ctx has ended.
func (r *run) editRecord(ctx context.Context, change func()) error {
	r.recording.Lock()
	defer r.recording.Unlock()
	return r.record.Edit(context.WithoutCancel(ctx), func() error {
		change()
		return nil
	})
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
