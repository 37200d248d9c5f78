package batch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner"
)

// Bounds are what a whole batch may take.
type Bounds struct {
	Jobs   int   // how many tasks are live at a time
	Tokens int64 // of all tasks together, with those that have ended; 0 for no bound
}

// Run runs job for each task that is not final. A task whose run has begun goes on where
// that stopped. No task's failure stops another; each change of a task is passed to progress, one call at a time.
//
// Once ctx is cancelled no task starts, and those that have are stopped. Once the tokens are spent, no task starts either.
func (b *Batch) Run(ctx context.Context, job runner.Job, bounds Bounds, progress func(Task)) error {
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
	if bounds.Tokens > 0 {
		job.Budget = runner.NewTokenBudget(bounds.Tokens, spent(tasks, begun))
	}
	e := &execution{Batch: b, job: job, progress: progress, notified: map[string]bool{}, cancelled: sync.OnceValue(time.Now)}
	defer context.AfterFunc(ctx, func() { e.cancelled() })()

	ctx = secret.Share(ctx)
	var live errgroup.Group
	live.SetLimit(bounds.Jobs)
	for _, t := range tasks {
		if !t.Status.Final() && ctx.Err() == nil {
			live.Go(func() error { return e.run(ctx, t, begun[t.Run]) })
		}
	}
	return live.Wait()
}

// spent returns the tokens of all tasks. A task keeps its count after its run is gone, and a run may know a later one.
func spent(tasks []Task, runs map[string]*runner.Run) (sum int64) {
	for _, t := range tasks {
		count := t.Tokens.Spent()
		if run := runs[t.Run]; run != nil {
			count = max(count, run.Info().Tokens.Spent())
		}
		sum += count
	}
	return sum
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
	if ctx.Err() != nil || e.job.Budget.IsSpent() {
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
		if lostGrant(begun, job.OneOff.Hosts) {
			job.OneOff.Denied = nil // The run's own denials then come after the batch's grants, and none is exempt from them.
		}
	}
	before := t
	t = Task{Batch: t.Batch, Number: t.Number, Run: t.Run, Prompt: t.Prompt, Tokens: t.Tokens, Started: time.Now()}
	e.follow(&job, &t)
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
	// The task was cut short through no fault of its own, and can go on under a higher budget.
	case run != nil && run.Info().OutOfTokens && job.Budget.IsSpent():
		return e.report(&t, Interrupted)
	case t.Exit != nil && (err == nil || run.Info().State == runner.Unrecorded && *t.Exit != channel.StatusFailure):
		t.setError(err)
		return e.report(&t, statusOf(*t.Exit))
	}
	t.setError(err)
	return e.report(&t, Error)
}

// lostGrant reports whether the user may have taken one of the batch's grants back from a run.
func lostGrant(run *runner.Run, grants []string) bool {
	kept, err := run.OneOff()
	return err == nil && slices.ContainsFunc(grants, func(grant string) bool { return !slices.Contains(kept.Hosts, grant) })
}

// follow has a task reported while its job runs. What that saves is saved again at the end.
func (e *execution) follow(job *runner.Job, t *Task) {
	var mu sync.Mutex
	job.Started = func(runner.Info) {
		mu.Lock()
		defer mu.Unlock()
		_ = e.report(t, Running)
	}
	job.Counted = func(count runner.Tokens) {
		mu.Lock()
		defer mu.Unlock()
		t.Tokens = count
		_ = e.report(t, t.Status)
	}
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
