package supervise

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/service"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// This file is the life of the processes of the spec's start, which run in the agent's own sandbox.

// processes are those that have been started.
type processes struct {
	running  []*service.Process
	watching sync.WaitGroup
}

// processes returns those that the job starts.
func (job Job) processes() []plan.Process {
	if !job.usesServices() {
		return nil
	}
	return job.Artifact.Run.Processes
}

// listProcesses names them in the record.
func (r *run) listProcesses() {
	r.record.Processes = nil
	for _, p := range r.job.processes() {
		r.record.Processes = append(r.record.Processes, state.Process{Name: p.Name})
	}
}

// addProcesses has a job start the processes last before its command.
func (r *run) addProcesses(job *sandbox.Job) {
	if len(r.job.processes()) == 0 {
		return
	}
	// The sandbox is set up once for all, since a second time would take the secrets away for a moment.
	first := job.Start
	job.Start.Again = true
	job.Start.Forwards = nil
	before := job.Before
	job.Before = func(ctx context.Context, g sandbox.Guest) error {
		if err := before(ctx, g); err != nil {
			return err
		}
		if err := setUpSandbox(g, first); err != nil {
			return err
		}
		return r.startProcesses(ctx, g)
	}
}

// startProcesses returns once all are ready.
func (r *run) startProcesses(ctx context.Context, g sandbox.Guest) error {
	defer r.stage(ctx, "start the processes")()
	for _, spec := range r.job.processes() {
		output, err := service.OpenOutput(r.record.Path(state.ProcessOutputFile(spec.Name)), r.log(ctx).needles)
		if err != nil {
			return err
		}
		r.closeLater(output)
		spec.Command = withShellEnv(spec.ShellEnv, spec.Command)
		p, err := service.StartProcess(spec, r.main.opener(g, r.job.specDir, true), output)
		if err != nil {
			return err
		}
		r.processes.running = append(r.processes.running, p)
	}
	err := r.awaitProcesses(ctx, g)
	if failure, ok := errors.AsType[*service.Failure](err); ok {
		r.noteProcessFailed(ctx, failure.Service, nil)
	}
	return err
}

// opener returns what starts a command in a directory of the workspace, before the sandbox's own has begun.
func (b *box) opener(g sandbox.Guest, dir string, background bool) service.Opener {
	return func(command []string) (ssh.Channel, <-chan *ssh.Request, error) {
		p := b.start.Process
		p.Command = command
		p.Dir = b.Launch.Root.Path(path.Join(inside.Workspace, dir))
		p.Beside = true
		p.Again = true
		p.Background = background
		return g.Open(channel.Start{Process: p})
	}
}

// awaitProcesses returns the first failure, without waiting for the others to be ready.
func (r *run) awaitProcesses(ctx context.Context, g sandbox.Guest) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var waiting sync.WaitGroup
	for _, p := range r.processes.running {
		waiting.Go(func() {
			slow := time.AfterFunc(slowServices, func() { r.workspace().Tellf("waiting for %s to be ready", p.Name) })
			defer slow.Stop()
			if err := p.AwaitReady(ctx, r.main.opener(g, r.job.specDir, false)); err != nil {
				fail(err)
			}
		})
	}
	waiting.Wait()
	return context.Cause(ctx)
}

// watchProcesses reports each process that fails, from the command's start on.
func (r *run) watchProcesses(ctx context.Context) {
	for _, p := range r.processes.running {
		r.processes.watching.Go(func() {
			if end := p.AwaitFailure(); end != nil {
				r.interject(fmt.Sprintf("process %s %s", p.Name, end.Describe()))
				r.noteProcessFailed(ctx, p.Name, &end.Status)
			}
		})
	}
}

// wait returns once all that the processes did is noted. Their sandbox must be gone.
func (all *processes) wait() {
	for _, p := range all.running {
		p.Wait()
	}
	all.watching.Wait()
}

func (r *run) noteProcessFailed(ctx context.Context, name string, status *int) {
	if err := r.editRecord(ctx, func() { r.record.NoteProcessFailed(name, status) }); err != nil {
		r.workspace().Tellf("cannot note that process %s failed: %v", name, err)
	}
}
