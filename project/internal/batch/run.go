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
// Once ctx is cancelled no task starts, and as in [runner.Runner.Run] this process's signals go to the commands that have.
func (b *Batch) Run(ctx context.Context, job runner.Job, jobs int, progress func(Task)) error {
	b.Tasks(ctx) // which settles those that have ended since they were saved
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
	w := &session{Batch: b, job: job, progress: progress, said: map[string]bool{}, cancelled: sync.OnceValue(time.Now)}
	defer context.AfterFunc(ctx, func() { w.cancelled() })()

	ctx = secret.Share(ctx)
	var live errgroup.Group
	live.SetLimit(jobs)
	for _, t := range tasks {
		if !t.Status.Final() && ctx.Err() == nil {
			live.Go(func() error { return w.run(ctx, t, begun[t.Run]) })
		}
	}
	return live.Wait()
}

// A session is a batch that this process is running.
type session struct {
	*Batch
	job       runner.Job
	cancelled func() time.Time // when the context was; call it only after that

	mu       sync.Mutex
	progress func(Task)
	said     map[string]bool
}

// run runs a task, which goes on from begun unless that is nil. It returns an error only if the task's result cannot be stored.
func (w *session) run(ctx context.Context, t Task, begun *runner.Run) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it stays as it is
	}
	job := w.job
	job.Notify = func(message string) { w.notify(t.Run, message) }
	job.Apart, job.Name, job.Agent.Prompt = runner.ToFile, t.Run, t.Prompt
	job.Env = []string{fmt.Sprint("AGENTSPEC_TASK=", t.Number)}
	if t.Prompt != "" {
		job.Env = append(job.Env, "AGENTSPEC_PROMPT="+t.Prompt)
	}
	// A run that ended in prepare holds no work, and cannot go on.
	if begun != nil && (!begun.Info().Unprepared || begun.Discard(ctx) != nil) {
		job.Resume, job.Name, job.From = t.Run, "", ""
	}
	before := t
	t = Task{Batch: t.Batch, Number: t.Number, Run: t.Run, Prompt: t.Prompt, Started: time.Now()}
	job.Started = func(runner.Info) { _ = w.report(&t, Running) } // what it saves is saved again at the end
	if err := w.report(&t, Starting); err != nil {
		return err
	}

	run, err := w.store.runner.Run(ctx, job)
	t.Ended = time.Now()
	if run != nil {
		t.count(context.WithoutCancel(ctx), run)
	} else if job.Resume != "" {
		t.Files, t.Added, t.Removed, t.Denials = before.Files, before.Added, before.Removed, before.Denials
	}
	switch {
	// Whatever its status: an agent may take an interrupt for a request to leave, and exit 0.
	case ctx.Err() != nil && (run == nil || !t.Ended.Before(w.cancelled())):
		return w.report(&t, Interrupted)
	case t.Exit != nil && (err == nil || run.Info().State == runner.Unrecorded && *t.Exit != channel.StatusFailure):
		t.explain(err)
		return w.report(&t, statusOf(*t.Exit))
	}
	t.explain(err)
	return w.report(&t, Error)
}

func (w *session) report(t *Task, status Status) error {
	t.Status = status
	err := w.save(*t)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress(*t)
	return err
}

// notify passes on each message once, since most are the same for every run.
func (w *session) notify(run, message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.said[message] {
		w.said[message] = true
		w.store.notify(run + ": " + message)
	}
}
