package batch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner"
)

// Run runs job for each task that is not final, at most jobs at a time. A task whose run has begun goes on where
// that stopped. No task's failure stops another; each change of a task is passed to progress, one call at a time.
//
// Once ctx is cancelled no task starts, and those that have are stopped.
func (b *Batch) Run(ctx context.Context, job runner.Job, jobs int, progress func(Task)) error {
	b.Tasks(ctx) // this updates the tasks that have ended since they were saved
	l, err := b.acquire(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	tasks := b.stored()
	begun, err := b.runs(tasks)
	if err != nil {
		return err
	}
	e := &execution{Batch: b, job: job, progress: progress, notified: map[string]bool{}, cancelled: sync.OnceValue(time.Now)}
	defer context.AfterFunc(ctx, func() { e.cancelled() })()

	ctx = secret.Share(ctx)
	var live errgroup.Group
	live.SetLimit(jobs)
	for _, t := range tasks {
		if !t.Status.Final() && ctx.Err() == nil {
			live.Go(func() error { return e.run(ctx, t, begun[t.Run]) })
		}
	}
	return live.Wait()
}

// An execution is a batch that this process is running.
type execution struct {
	*Batch
	job       runner.Job
	cancelled func() time.Time // when the context was cancelled; call it only after that

	mu       sync.Mutex
	progress func(Task)
	notified map[string]bool
}

// run runs a task, which goes on from begun unless that is nil. It returns an error only if the task's result cannot be stored.
func (e *execution) run(ctx context.Context, t Task, begun *runner.Run) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it stays as it is
	}
	job := e.job
	job.Notify = func(message string) { e.notify(t.Run, message) }
	job.Apart = runner.ToFile
	job.Name = t.Run
	job.Agent.Prompt = t.Prompt
	job.Env = []string{fmt.Sprint("AGENTSPEC_TASK=", t.Number)}
	if t.Prompt != "" {
		job.Env = append(job.Env, "AGENTSPEC_PROMPT="+t.Prompt)
	}
	// A run that ended in prepare holds no work, and cannot go on.
	if begun != nil && (!begun.Info().Unprepared || begun.Discard(ctx) != nil) {
		job.Resume = t.Run
		job.Name = ""
		job.From = ""
		job.Fork = runner.Point{}
	}
	before := t
	t = Task{Batch: t.Batch, Number: t.Number, Run: t.Run, Prompt: t.Prompt, Started: time.Now()}
	job.Started = func(runner.Info) { _ = e.report(&t, Running) } // what it saves is saved again at the end
	if err := e.report(&t, Starting); err != nil {
		return err
	}

	run, err := e.runToEnd(ctx, job)
	t.Ended = time.Now()
	if run != nil {
		t.count(context.WithoutCancel(ctx), run)
	} else if job.Resume != "" {
		t.Files = before.Files
		t.Added = before.Added
		t.Removed = before.Removed
		t.Denials = before.Denials
	}
	switch {
	// This holds whatever the exit status, since an agent may take an interrupt for a request to leave, and exit 0.
	case ctx.Err() != nil && (run == nil || !t.Ended.Before(e.cancelled())):
		return e.report(&t, Interrupted)
	case t.Exit != nil && (err == nil || run.Info().State == runner.Unrecorded && *t.Exit != channel.StatusFailure):
		t.setError(err)
		return e.report(&t, statusOf(*t.Exit))
	}
	t.setError(err)
	return e.report(&t, Error)
}

func (e *execution) runToEnd(ctx context.Context, job runner.Job) (*runner.Run, error) {
	started, err := e.store.runner.Start(ctx, job, runner.Streams{})
	if err != nil {
		return nil, err
	}
	return started.Wait()
}

func (e *execution) report(t *Task, status Status) error {
	t.Status = status
	err := e.save(*t)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.progress(*t)
	return err
}

// notify passes on each message once, since most are the same for every run.
func (e *execution) notify(run, message string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.notified[message] {
		e.notified[message] = true
		e.store.notify(run + ": " + message)
	}
}
