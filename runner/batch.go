package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
)

// batchVersion covers all of a batch's directory: this file, a lock, and a file for each task that has begun.
const (
	batchVersion = 1
	batchFile    = "batch.json"
)

// MaxTasks bounds a batch.
const MaxTasks = 10_000

// A Batch is many runs of one job. Each is an ordinary run, named after the batch and its task's number.
type Batch struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Prompts []string  `json:"prompts"` // with one that is empty, if the tasks have none
	Count   int       `json:"count"`   // how many tasks each prompt gives
	Request []byte    `json:"request"` // the caller's own note of the job, for when the batch is resumed

	runner *Runner
}

type storedBatch struct {
	Version int `json:"version"`
	*Batch
}

// A TaskStatus is how far a task has come.
type TaskStatus string

// The statuses of a task.
const (
	TaskQueued      TaskStatus = "queued"
	TaskStarting    TaskStatus = "starting"
	TaskRunning     TaskStatus = "running"
	TaskDone        TaskStatus = "done"        // its command exited 0
	TaskFailed      TaskStatus = "failed"      // its command exited otherwise, or reached the time limit
	TaskError       TaskStatus = "error"       // its sandbox did not start, or was lost
	TaskInterrupted TaskStatus = "interrupted" // the batch was, or its runner was killed
)

// Final reports whether the command has had its say, so that resuming the batch leaves the task alone.
func (s TaskStatus) Final() bool { return s == TaskDone || s == TaskFailed }

// Live reports whether the task has a sandbox, or is getting one.
func (s TaskStatus) Live() bool { return s == TaskStarting || s == TaskRunning }

// A Task is one run of a batch, and what came of it.
type Task struct {
	Batch   string     `json:"batch"`
	Number  int        `json:"task"` // from 1
	Run     string     `json:"run"`
	Prompt  string     `json:"prompt,omitempty"`
	Status  TaskStatus `json:"status"`
	Exit    *int       `json:"exit,omitempty"`
	Files   int        `json:"files"`
	Added   int        `json:"added"` // lines
	Removed int        `json:"removed"`
	Denials int        `json:"denials"`
	Started time.Time  `json:"started,omitzero"`
	Ended   time.Time  `json:"ended,omitzero"`
	Error   string     `json:"error,omitempty"`
	Hint    string     `json:"hint,omitempty"`
}

type storedTask struct {
	Version int `json:"version"`
	Task
}

func (r *Runner) batchDir(name string) string { return filepath.Join(r.dir(), "batches", name) }

func (b *Batch) path(name string) string { return filepath.Join(b.runner.batchDir(b.Name), name) }

func (b *Batch) size() int { return len(b.Prompts) * b.Count }

func (b *Batch) runName(number int) string { return fmt.Sprintf("%s-%d", b.Name, number) }

// NewBatch stores b, and starts nothing. With no name it is given one.
func (r *Runner) NewBatch(ctx context.Context, b Batch) (*Batch, error) {
	if b.Count < 1 || b.Count > MaxTasks || b.size() < 1 || b.size() > MaxTasks {
		return nil, advice.Errorf("split it", "a batch has from 1 to %d tasks", MaxTasks)
	}
	all, err := r.lockWorkspace(ctx, lockFile, (*flock.Flock).TryLockContext)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	runs, err := os.ReadDir(r.runDir(""))
	if err != nil {
		return nil, err
	}
	taken := func(name string) bool {
		_, err := os.Stat(filepath.Join(r.batchDir(name), batchFile))
		return err == nil || slices.ContainsFunc(runs, func(run fs.DirEntry) bool { return run.Name() == name || strings.HasPrefix(run.Name(), name+"-") })
	}
	for n := 1; b.Name == ""; n++ {
		if name := fmt.Sprint("b", n); !taken(name) {
			b.Name = name
		}
	}
	if err := CheckName(b.runName(b.size())); err != nil {
		return nil, err
	} else if taken(b.Name) {
		return nil, advice.Errorf("choose another name, or drop that one:  agentspec discard "+b.Name, "there is a batch or a run %s already", b.Name)
	}
	b.runner, b.Created = r, time.Now()
	if err := cmp.Or(os.RemoveAll(b.path("")), os.MkdirAll(b.path(""), 0o700)); err != nil {
		return nil, err
	}
	return &b, fsutil.WriteJSON(b.path(batchFile), storedBatch{batchVersion, &b}, 0o600)
}

// FindBatch returns the batch of that name, or nil if there is none.
func (r *Runner) FindBatch(name string) (*Batch, error) {
	if !runName.MatchString(name) {
		return nil, nil
	}
	stored, err := fsutil.ReadJSON[storedBatch](filepath.Join(r.batchDir(name), batchFile), batchVersion, 256<<20)
	switch b := stored.Batch; {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case b == nil || b.Name != name || b.Count < 1 || b.Count > MaxTasks || b.size() > MaxTasks:
		return nil, advice.Errorf("delete "+r.batchDir(name)+"; its runs stay", "batch %s is damaged", name)
	}
	stored.runner = r
	return stored.Batch, nil
}

// Batches returns the workspace's batches, oldest first. One that is finished goes with the last of its runs.
func (r *Runner) Batches() (batches []*Batch) {
	entries, _ := os.ReadDir(r.batchDir("")) // absent at first
	for _, e := range entries {
		b, err := r.FindBatch(e.Name())
		switch {
		case err != nil:
			r.notifyf("skipping batch %s: %v", e.Name(), err)
		case b == nil:
		case slices.ContainsFunc(b.stored(), func(t Task) bool { return !t.Status.Final() || b.runOf(t) != nil }):
			batches = append(batches, b)
		default:
			_ = b.remove() // the next listing tries again
		}
	}
	slices.SortFunc(batches, func(a, b *Batch) int { return a.Created.Compare(b.Created) })
	return batches
}

// stored returns each task as it was last saved. One that cannot be read is taken to have been interrupted.
func (b *Batch) stored() []Task {
	tasks := make([]Task, b.size())
	for i := range tasks {
		stored, err := fsutil.ReadJSON[storedTask](b.path(strconv.Itoa(i+1)+".json"), batchVersion, 1<<20)
		t := stored.Task
		if errors.Is(err, fs.ErrNotExist) {
			t.Status = TaskQueued
		} else if err != nil {
			t.Status = TaskInterrupted
		}
		t.Batch, t.Number, t.Run, t.Prompt = b.Name, i+1, b.runName(i+1), b.Prompts[i/b.Count]
		tasks[i] = t
	}
	return tasks
}

func (b *Batch) save(t Task) error {
	t.Prompt = ""
	return fsutil.WriteJSON(b.path(strconv.Itoa(t.Number)+".json"), storedTask{batchVersion, t}, 0o600)
}

// runOf returns a task's run, or nil if it has none yet or none any more.
func (b *Batch) runOf(t Task) *Run {
	run := &Run{runner: b.runner, dir: b.runner.runDir(t.Run)}
	if t.Status == TaskQueued || run.load() != nil {
		return nil
	}
	return run
}

// Tasks returns the batch's tasks as they are now.
func (b *Batch) Tasks(ctx context.Context) []Task {
	l := flock.New(b.path(lockFile))
	defer l.Close()
	idle, _ := l.TryRLock()
	tasks := b.stored()
	for i := range tasks {
		t := &tasks[i]
		if t.Status.Live() && idle {
			t.Status = TaskInterrupted
		}
		// Its runner was killed, or the run has since been resumed by itself.
		if run := b.runOf(*t); run != nil && idle && !run.live() && run.record.Ended.After(t.Ended) && run.record.Ended.After(t.Started) {
			if t.count(ctx, run); t.Exit != nil {
				t.Status, t.Error, t.Hint = statusOf(*t.Exit), "", ""
			}
			_ = b.save(*t) // or it is counted again
		}
	}
	return tasks
}

// acquire takes the lock that the batch's runner holds.
func (b *Batch) acquire(ctx context.Context) (*flock.Flock, error) {
	timed, cancel := context.WithTimeout(ctx, 2*time.Second) // a listing holds it for a moment
	defer cancel()
	l, err := lock(timed, b.path(lockFile))
	if errors.Is(err, context.DeadlineExceeded) {
		err = advice.Errorf("wait for it to end, or interrupt its runner", "batch %s is still running", b.Name)
	}
	return l, err
}

// Discard deletes the batch, its runs and their changes.
func (b *Batch) Discard(ctx context.Context) error {
	l, err := b.acquire(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	for _, t := range b.stored() {
		if run := b.runOf(t); run != nil {
			if err := run.Discard(ctx); err != nil {
				return err
			}
		}
	}
	return b.remove()
}

func (b *Batch) remove() error { return cmp.Or(os.Remove(b.path(batchFile)), os.RemoveAll(b.path(""))) }
