package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// A supervisor holds one run from its start to its end.
type supervisor struct {
	*Run
	site
	job  Job
	repo git.Repo

	wiring  wiring
	console *terminal.Console

	identity func() string // the user's, as a git configuration
	roots    func() []byte // the certificates that the host trusts

	work    sandbox.Job
	base    channel.Process // the command, without any secret
	board   switchboard
	gate    *proxy.Gate // for a sandbox that shares the host's loopback
	streams *streams    // for one that does not see the host's files
	closers []func()

	guest      atomic.Pointer[sandbox.Guest] // once the command has begun
	recording  sync.Mutex                    // held while another command has the record brought up to date, and to take guest away
	coldCaches bool                          // one of them has not been kept yet
	announced  atomic.Bool
	stop       func()
}

// wiring joins a run to whoever started it.
type wiring struct {
	stdio         sandbox.Stdio
	stop          <-chan struct{}
	signals       func() (<-chan os.Signal, func())
	interruptible func(context.Context) (context.Context, context.CancelFunc)
	request       func(audit.Entry)
}

func (r *Runner) run(ctx context.Context, job Job, w wiring) (*Run, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &supervisor{job: job, wiring: w}
	defer s.close()
	stopped := make(chan struct{})
	s.work.Stop, s.stop = stopped, sync.OnceFunc(func() { cancel(errors.New("the run was stopped")); close(stopped) })
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		select {
		case <-w.stop:
			s.stop()
		case <-ended:
		}
	}()
	s.roots = ahead(func() []byte { return proxy.HostRoots(os.Getenv) })
	if err := s.open(ctx, r); err != nil {
		return nil, err
	}
	if err := s.ready(ctx); err != nil && job.Resume != "" {
		return nil, errors.Join(err, s.rest())
	} else if err != nil {
		return nil, errors.Join(err, s.removeWithParts())
	}
	return s.supervise(ctx)
}

// ahead starts on a value that will be needed later, and returns the function that waits for it.
func ahead[T any](compute func() T) func() T {
	value := sync.OnceValue(compute)
	go value()
	return value
}

func (s *supervisor) target() artifact.Target { return s.job.artifact.Target }

func (s *supervisor) onClose(f func()) { s.closers = append(s.closers, f) }

func (s *supervisor) close() {
	for _, f := range slices.Backward(s.closers) {
		f()
	}
}

// open gathers all that can fail without a trace, and then makes or takes the run.
func (s *supervisor) open(ctx context.Context, r *Runner) (err error) {
	if err := r.checkWorkspace(); err != nil {
		return err
	}
	if err := host.Installed(s.target()); err != nil {
		return err
	}
	if s.repo, err = git.Discover(ctx, r.workspace); err != nil {
		return err
	}
	s.identity = ahead(func() string { return gitIdentity(ctx, s.repo) })
	if s.host, err = r.host(ctx, s.job, s.repo); err != nil {
		return err
	}
	id := newID()
	if s.job.Resume != "" {
		if s.Run, err = r.reopen(ctx, s.job.Resume, s.onClose); err != nil {
			return err
		}
		s.host.Again = id[len(id)-5:]
		id = s.record.ID
		if s.job.Sync && s.record.State == Unrecorded { // the merge needs all of the agent's work
			if err := s.collect(ctx, nil, nil); err != nil {
				return err
			}
		}
	}
	if s.imageDir, err = r.finishedImage(ctx, &s.job, s.host, s.onClose); err != nil {
		return err
	}
	vault, err := r.openVault(ctx, s.job, s.job.artifact.Run.Secrets, id)
	if err != nil {
		return err
	}
	s.work.Stdio = s.wiring.stdio
	s.base = process(s.job, s.host.Platform, s.term())
	info := Info{Name: s.job.Name, State: Preparing, Target: s.target().Name, Command: masked(s.base.Command, vault), Started: time.Now()}
	if s.Run == nil {
		if s.Run, err = r.create(ctx, record{Info: info, ID: id, Spec: store.Path(s.job.Spec), Kept: s.job.Apart == ToFile}, s.onClose); err != nil {
			return err
		}
	}
	s.record.Target, s.record.Command = info.Target, info.Command
	if agent := s.job.artifact.Run.Agent; agent != nil {
		s.record.Agent = agent.Name
	}
	s.vault, s.record.HasSecrets = vault, s.record.HasSecrets || len(vault.Needles()) > 0
	s.host.ID, s.host.Dir, s.site.dir = id, s.sandboxDir(), s.sandboxDir()
	return nil
}

func masked(args []string, vault *secret.Vault) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		out[i] = vault.Needles().MaskString(arg)
	}
	return out
}

const usualTerm = "xterm-256color"

// term does not pass on the host's TERM, which an image may have no description of.
func (s *supervisor) term() string {
	switch {
	case s.job.Apart == ToFile || s.job.Apart == "" && !s.work.Stdio.Interactive():
		return ""
	case os.Getenv("TERM") == "dumb" && s.job.Apart == "" && s.work.Stdio.Own != nil:
		return "dumb"
	}
	return usualTerm
}

// ready makes the sandbox's directory, and saves all that another process would need to clean up after this one.
func (s *supervisor) ready(ctx context.Context) (err error) {
	r, run := s.runner, s.job.artifact.Run
	if err := s.clear(); err != nil {
		return err
	}
	if err := os.RemoveAll(s.path(addedFile)); err != nil {
		return err
	}
	if s.target().Network == inside.Hosts {
		if s.gate, err = proxy.NewGate(); err != nil {
			return err
		}
		s.onClose(s.gate.Close)
		s.host.ProxyPort = s.gate.Port()
	}
	ports, err := s.openPorts(run.Ports, s.target().Network)
	s.onClose(ports.close)
	if err != nil {
		return err
	}
	if err := s.provideVolumes(ctx); err != nil {
		return err
	}
	s.watchSpec()
	if err := r.bind(ctx, s.job, &s.site); err != nil {
		return err
	}
	rehome(&s.base, s.launch.Root)
	if err := s.populate(); err != nil {
		return err
	}
	if s.launch.Drives != nil {
		if err := r.makeDrives(ctx, s.job, s.site); err != nil {
			return err
		}
	}
	if err := s.checkBrokered(ctx); err != nil {
		return err
	}
	if err := s.furnishHome(); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	s.work.Dir, s.work.Launch, s.work.Notify, s.work.Limit = s.site.dir, s.launch, r.notify, run.Limits.Time.Duration()
	s.work.Egress, s.work.Before = &s.board, s.before
	s.work.Started = func(ctx context.Context, g sandbox.Guest) {
		info := s.Info() // from here on, a checkpoint may write the record
		s.guest.Store(&g)
		s.vault.KeepFresh(ctx, g.SendSecret)
		ports.serve(g)
		if s.job.Started != nil {
			s.announced.Store(true)
			s.job.Started(info)
		}
	}
	s.guard()
	return s.begin()
}

// begin saves the run and its parts as running.
func (s *supervisor) begin() error {
	s.record.Commands, s.record.Unprepared = &s.launch.Commands, s.job.Resume == "" && len(s.job.artifact.Run.Prepare.Run) > 0
	for _, run := range slices.Backward(s.family()) {
		rec := &run.record
		rec.State, rec.Exit, rec.Ended, rec.CachesKept = Running, nil, time.Time{}, false
		if err := run.markActive(); err != nil {
			return err
		}
		if err := run.save(); err != nil {
			return err
		}
	}
	return nil
}

// before is all that happens between the sandbox's start and its command's.
func (s *supervisor) before(ctx context.Context, g sandbox.Guest) error {
	if s.job.build != nil {
		return s.job.build(ctx, s, g)
	}
	if err := s.prepare(ctx, g); err != nil || !s.job.Sync {
		return err
	}
	return s.sync(ctx, g)
}

func (s *supervisor) supervise(ctx context.Context) (*Run, error) {
	r := s.runner
	var tidying sync.WaitGroup
	tidying.Go(func() { r.tidy(ctx) })
	defer tidying.Wait()
	var outcome sandbox.Outcome
	start, stopProxy, runErr := s.startProxy(s.job.artifact.Run.Egress, s.vault, s.base)
	if runErr == nil {
		s.work.Start = start
		var release func()
		s.work.Signals, release = s.wiring.signals()
		outcome, runErr = sandbox.Run(ctx, s.work)
		release()
		stopProxy()
	}
	s.recording.Lock()
	s.guest.Store(nil)
	s.recording.Unlock()
	if runErr != nil {
		outcome.Status = channel.StatusFailure
		r.forgetEngine(s.host.Engine, s.launch)
	}
	r.explain(outcome, s.job.artifact.Run)
	var lost []string
	if outcome.Unsent != nil {
		lost = []string{fmt.Sprintf("what changed after the checkpoint at %s is lost: %v", outcome.Kept.Format(time.TimeOnly), outcome.Unsent)}
		if outcome.Status == 0 { // a script must not take that for success
			outcome.Status = channel.StatusFailure
			runErr = fmt.Errorf("the command exited 0, but its last changes did not come back: %w", outcome.Unsent)
		}
	}
	// What ended the command must not end this, but a further signal may.
	ctx = context.WithoutCancel(ctx)
	if s.wiring.interruptible != nil {
		var release func()
		ctx, release = s.wiring.interruptible(ctx)
		defer release()
	}
	err := s.collect(ctx, &outcome.Status, lost)
	unchanged := !slices.ContainsFunc(s.family(), func(run *Run) bool { return run.record.State != Unchanged })
	_, noLog := os.Stat(s.path(logFile))
	worthless := unchanged && noLog != nil && s.job.Resume == "" && !s.began()
	if runErr != nil && worthless {
		return nil, errors.Join(runErr, s.removeWithParts())
	}
	return s.Run, errors.Join(runErr, err)
}

// began reports whether a detached run's name may have been given out.
func (s *supervisor) began() bool { return s.job.Apart != "" && s.announced.Load() }

func (r *Runner) explain(o sandbox.Outcome, run artifact.Run) {
	const killed = channel.StatusSignal + 9
	switch {
	case o.Failure != "":
		r.notify(o.Failure)
	case o.TimedOut:
		r.notifyf("stopped at the time limit of %v (limits.time)", run.Limits.Time)
	case o.Status == killed && run.Limits.Memory > 0:
		r.notifyf("the command was killed; it may have reached the memory limit of %v (limits.memory)", run.Limits.Memory)
	case o.Killed:
		r.notify("the sandbox was killed from outside")
	}
}
