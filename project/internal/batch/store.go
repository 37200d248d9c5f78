// Package batch runs one job many times, and keeps how far each task has come so that it can be resumed.
//
// Begin with [Open]. Each task is an ordinary run of package runner, named after the batch and the task's number.
package batch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner"
)

// version covers all of a batch's directory: batchFile and its Request, a lock, and a file for each task that has begun.
const (
	version   = 1
	batchFile = "batch.json"
	lockFile  = "lock"
)

// MaxTasks bounds a batch.
const MaxTasks = 10_000

// A Store holds the batches of one workspace.
type Store struct {
	runner *runner.Runner
	dir    string
	notify func(message string)
}

// Open returns the Store of a workspace, given the directory of its state and its runner. notify is as in [runner.New].
func Open(stateDir string, r *runner.Runner, notify func(message string)) *Store {
	return &Store{runner: r, dir: filepath.Join(stateDir, "batches"), notify: notify}
}

type storedBatch struct {
	Version int `json:"version"`
	*Batch
}

// Create stores b, and starts nothing. With no name it is given one.
func (s *Store) Create(ctx context.Context, b Batch) (*Batch, error) {
	if !b.hasValidSize() {
		return nil, advice.Errorf("split it", "a batch has from 1 to %d tasks", MaxTasks)
	}
	if b.Name != "" && strings.Trim(b.Name, "0123456789") == "" { // to discard a later run would be to discard this
		return nil, advice.Errorf("put a letter in it", "a batch cannot be called %s, which may be the number of a run", b.Name)
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, advice.Wrap(err, "set AGENTSPEC_HOME to a directory that you can write")
	}
	all, err := fsutil.Lock(ctx, s.dir+".lock")
	if err != nil {
		return nil, err
	}
	defer all.Close()
	runs, err := s.runner.List()
	if err != nil {
		return nil, err
	}
	taken := func(name string) bool {
		clashes := func(run *runner.Run) bool { return strings.HasPrefix(run.Info().Name+"-", name+"-") }
		return s.CheckFree(name) != nil || slices.ContainsFunc(runs, clashes)
	}
	for n := 1; b.Name == ""; n++ {
		if name := fmt.Sprint("b", n); !taken(name) {
			b.Name = name
		}
	}
	if err := dirs.CheckName(b.runName(b.size())); err != nil {
		return nil, err
	}
	if taken(b.Name) {
		return nil, advice.Errorf("choose another name, or drop that one:  agentspec discard "+b.Name,
			"there is a batch or a run %s already", b.Name)
	}
	b.store = s
	b.Created = time.Now()
	if err := os.RemoveAll(b.path("")); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(b.path(""), 0o700); err != nil {
		return nil, err
	}
	return &b, fsutil.WriteJSON(b.path(batchFile), storedBatch{version, &b}, 0o600)
}

// CheckFree refuses the name of a batch, or one that its runs could have.
// Any other run of such a name would be resumed and discarded with it.
func (s *Store) CheckFree(name string) error {
	owners := []string{name}
	if stem, numbered := strings.CutSuffix(strings.TrimRight(name, "0123456789"), "-"); numbered {
		owners = append(owners, stem)
	}
	for _, owner := range owners {
		if b, err := s.Find(owner); b != nil || err != nil {
			return advice.Errorf("choose another name, or drop the batch:  agentspec discard "+owner,
				"the name %s belongs to batch %s", name, owner)
		}
	}
	return nil
}

// Find returns the batch of that name, or nil if there is none.
func (s *Store) Find(name string) (*Batch, error) {
	if dirs.CheckName(name) != nil {
		return nil, nil
	}
	stored, err := fsutil.ReadJSON[storedBatch](filepath.Join(s.dir, name, batchFile), version, 256<<20)
	switch b := stored.Batch; {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case b == nil || b.Name != name || !b.hasValidSize():
		return nil, advice.Errorf("delete "+filepath.Join(s.dir, name)+"; its runs stay", "batch %s is damaged", name)
	}
	stored.store = s
	return stored.Batch, nil
}

// List returns the batches, oldest first. One that is finished goes with the last of its runs.
func (s *Store) List() (batches []*Batch) {
	entries, _ := os.ReadDir(s.dir) // absent at first
	for _, e := range entries {
		b, err := s.Find(e.Name())
		switch {
		case err != nil:
			s.notify(fmt.Sprintf("skipping batch %s: %v", e.Name(), err))
		case b != nil && b.isExhausted():
			_ = b.remove() // the next listing tries again
		case b != nil:
			batches = append(batches, b)
		}
	}
	slices.SortFunc(batches, func(a, b *Batch) int { return a.Created.Compare(b.Created) })
	return batches
}
