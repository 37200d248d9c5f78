package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/secret"
)

// Run runs job for each task that is not final, at most jobs at a time. A task whose run has begun goes on where
// that stopped. No task's failure stops another; each change of a task is passed to progress, one call at a time.
//
// Once ctx is cancelled no task starts, and as in [Runner.Run] this process's signals go to the commands that have.
func (b *Batch) Run(ctx context.Context, job Job, jobs int, progress func(Task)) error {
	b.Tasks(ctx) // which settles those that have ended since they were saved
	l, err := b.acquire(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	w := &bulk{Batch: b, job: job, progress: progress, said: map[string]bool{}, cancelled: sync.OnceValue(time.Now)}
	defer context.AfterFunc(ctx, func() { w.cancelled() })()

	ctx = secret.Share(ctx)
	var live errgroup.Group
	live.SetLimit(jobs)
	for _, t := range b.stored() {
		if !t.Status.Final() && ctx.Err() == nil {
			live.Go(func() error { return w.run(ctx, t) })
		}
	}
	return live.Wait()
}

// A bulk is a batch that this process is running.
type bulk struct {
	*Batch
	job       Job
	cancelled func() time.Time // when the context was; call it only after that

	mu       sync.Mutex
	progress func(Task)
	said     map[string]bool
}

// run returns an error only if the task's result cannot be stored.
func (w *bulk) run(ctx context.Context, t Task) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it stays as it is
	}
	job, r := w.job, *w.runner
	r.notify = func(message string) { w.notify(t.Run, message) }
	job.Apart, job.Name, job.Agent.Prompt = ToFile, t.Run, t.Prompt
	if job.Env = []string{fmt.Sprint("AGENTSPEC_TASK=", t.Number)}; t.Prompt != "" {
		job.Env = append(job.Env, "AGENTSPEC_PROMPT="+t.Prompt)
	}
	job.untidy = t.Number%100 != 1 // tidying reads every run
	// A run that ended in prepare holds no work, and cannot go on.
	if begun := w.runOf(t); begun != nil && (!begun.record.Unprepared || begun.Discard(ctx) != nil) {
		job.Resume, job.Name, job.From = t.Run, "", ""
	}
	before := t
	t = Task{Batch: t.Batch, Number: t.Number, Run: t.Run, Prompt: t.Prompt, Started: time.Now()}
	job.Started = func(Info) { _ = w.report(&t, TaskRunning) } // what it saves is saved again at the end
	if err := w.report(&t, TaskStarting); err != nil {
		return err
	}

	run, err := r.Run(ctx, job)
	if t.Ended = time.Now(); run != nil {
		t.count(context.WithoutCancel(ctx), run)
	} else if job.Resume != "" {
		t.Files, t.Added, t.Removed, t.Denials = before.Files, before.Added, before.Removed, before.Denials
	}
	switch {
	// Whatever its status: an agent may take an interrupt for a request to leave, and exit 0.
	case ctx.Err() != nil && (run == nil || !t.Ended.Before(w.cancelled())):
		return w.report(&t, TaskInterrupted)
	case t.Exit != nil && (err == nil || run.record.State == Unrecorded && *t.Exit != channel.StatusFailure):
		t.explain(err)
		return w.report(&t, statusOf(*t.Exit))
	}
	t.explain(err)
	return w.report(&t, TaskError)
}

func statusOf(exit int) TaskStatus {
	if exit == 0 {
		return TaskDone
	}
	return TaskFailed
}

func (w *bulk) report(t *Task, status TaskStatus) error {
	t.Status = status
	err := w.save(*t)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress(*t)
	return err
}

// notify passes on each message once, since most are the same for every run.
func (w *bulk) notify(run, message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.said[message] {
		w.said[message] = true
		w.runner.notifyf("%s: %s", run, message)
	}
}

func (t *Task) explain(err error) {
	if err == nil {
		return
	}
	lines := []string{err.Error()}
	if a, ok := errors.AsType[*advice.Error](err); ok {
		lines, t.Hint = append(lines, a.Details...), a.Hint
	}
	t.Error = text.Clip(strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "; "), 2000)
}

// count takes what a run that has ended did. What cannot be read is left out: diff and log say why.
func (t *Task) count(ctx context.Context, run *Run) {
	changes, _ := run.Changes(ctx)
	t.Exit, t.Ended, t.Files, t.Added, t.Removed, t.Denials = run.record.Exit, run.record.Ended, len(changes), 0, 0, 0
	for _, c := range changes {
		t.Added, t.Removed = t.Added+c.Added, t.Removed+c.Removed
	}
	_ = run.Log(ctx, false, func(e audit.Entry) error {
		if e.Verdict == audit.Deny && !e.Open {
			t.Denials++
		}
		return nil
	})
}
