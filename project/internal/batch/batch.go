package batch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner"
)

// A Batch is many runs of one job.
type Batch struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Prompts []string  `json:"prompts"` // a single empty prompt if the tasks have none
	Count   int       `json:"count"`   // how many tasks each prompt gives
	Request []byte    `json:"request"` // the caller's own note of the job, for when the batch is resumed

	store *Store
}

type storedTask struct {
	Version int `json:"version"`
	Task
}

func (b *Batch) path(name string) string { return filepath.Join(b.store.dir, b.Name, name) }

// StateDir returns the directory that the batch's store was opened with.
func (b *Batch) StateDir() string { return filepath.Dir(b.store.dir) }

func (b *Batch) taskFile(number int) string { return b.path(strconv.Itoa(number) + ".json") }

func (b *Batch) size() int { return len(b.Prompts) * b.Count }

func (b *Batch) hasValidSize() bool {
	return b.Count <= MaxTasks && b.Count >= 1 && b.size() >= 1 && b.size() <= MaxTasks
}

func (b *Batch) runName(number int) string { return fmt.Sprintf("%s-%d", b.Name, number) }

// stored returns each task as it was last saved. One that cannot be read is taken to have been interrupted.
func (b *Batch) stored() []Task {
	tasks := make([]Task, b.size())
	for i := range tasks {
		stored, err := fsutil.ReadJSON[storedTask](b.taskFile(i+1), version, 1<<20)
		t := stored.Task
		if errors.Is(err, fs.ErrNotExist) {
			t.Status = Queued
		} else if err != nil {
			t.Status = Interrupted
		}
		t.Batch = b.Name
		t.Number = i + 1
		t.Run = b.runName(i + 1)
		t.Prompt = b.Prompts[i/b.Count]
		tasks[i] = t
	}
	return tasks
}

func (b *Batch) save(t Task) error {
	t.Prompt = ""
	return fsutil.WriteJSON(b.taskFile(t.Number), storedTask{version, t}, 0o600)
}

// runs returns by name the runs of those tasks that have one.
func (b *Batch) runs(tasks []Task) (map[string]*runner.Run, error) {
	begun := map[string]bool{}
	for _, t := range tasks {
		begun[t.Run] = t.Status != Queued
	}
	all, err := b.store.runner.List()
	runs := map[string]*runner.Run{}
	for _, run := range all {
		if name := run.Info().Name; begun[name] {
			runs[name] = run
		}
	}
	return runs, err
}

// isExhausted reports whether the batch has nothing left to run, and no run left to show.
func (b *Batch) isExhausted() bool {
	tasks := b.stored()
	if slices.ContainsFunc(tasks, func(t Task) bool { return !t.Status.Final() }) {
		return false
	}
	runs, err := b.runs(tasks)
	return err == nil && len(runs) == 0
}

// Tasks returns the batch's tasks as they are now.
func (b *Batch) Tasks(ctx context.Context) []Task {
	l := flock.New(b.path(lockFile))
	defer l.Close()
	idle, _ := l.TryRLock()
	tasks := b.stored()
	if !idle { // its runner keeps them up to date
		return tasks
	}
	runs, _ := b.runs(tasks) // without them, the tasks stay as they were saved
	for i := range tasks {
		t := &tasks[i]
		if t.Status.Live() {
			t.Status = Interrupted
		}
		run := runs[t.Run]
		if run == nil {
			continue
		}
		// Its runner was killed, or the run has since been resumed by itself.
		if ended := run.Info().Ended; ended.After(t.Ended) && ended.After(t.Started) {
			t.count(ctx, run)
			if t.Exit != nil {
				t.Status = statusOf(*t.Exit)
				t.Error = ""
				t.Hint = ""
			}
			_ = b.save(*t) // if this fails, the task is counted again next time
		}
	}
	return tasks
}

// acquire takes the lock that the batch's runner holds.
func (b *Batch) acquire(ctx context.Context) (*flock.Flock, error) {
	timed, cancel := context.WithTimeout(ctx, 2*time.Second) // a listing holds it for a moment
	defer cancel()
	l, err := fsutil.Lock(timed, b.path(lockFile))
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
	runs, err := b.runs(b.stored())
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(runs)) {
		if err := runs[name].Discard(ctx); err != nil {
			return err
		}
	}
	return b.remove()
}

func (b *Batch) remove() error {
	if err := os.Remove(b.path(batchFile)); err != nil {
		return err
	}
	return os.RemoveAll(b.path(""))
}
