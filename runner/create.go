package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

func newID() string { return "agentspec-" + strings.ToLower(rand.Text()[:12]) }

// create makes a run's directory and holds its lock until release. With no name, its number is its name.
func (r *Runner) create(ctx context.Context, rec record, release func(func())) (*Run, error) {
	all, err := r.lockWorkspace(ctx, lockFile, fsutil.Lock)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	taken := func(name string) bool {
		_, err := os.Stat(filepath.Join(r.runDir(name), recordFile))
		return err == nil
	}
	counter := filepath.Join(r.dir(), "counter")
	last, _ := os.ReadFile(counter) // absent at first
	number, _ := strconv.Atoi(string(last))
	for number++; taken(strconv.Itoa(number)); {
		number++
	}
	if rec.Name == "" {
		rec.Name = strconv.Itoa(number)
	} else if err := dirs.CheckName(rec.Name); err != nil {
		return nil, err
	} else if taken(rec.Name) {
		return nil, advice.Errorf("choose another name, or drop that run:  agentspec discard "+rec.Name, "there is a run %s already", rec.Name)
	}
	if rec.Owner != "" {
		number--
	} else {
		rec.Number, rec.Workspace = number, store.Path(r.workspace)
	}
	rec.Version = recordVersion
	run := &Run{runner: r, dir: r.runDir(rec.Name), record: rec}
	if err := os.WriteFile(counter, []byte(strconv.Itoa(number)), 0o600); err != nil {
		return nil, err
	}
	if err := fsutil.RemoveAll(run.dir); err != nil {
		return nil, err
	}
	if err := os.Mkdir(run.dir, 0o700); err != nil {
		return nil, err
	}
	own, err := fsutil.Lock(ctx, run.path(lockFile))
	if err != nil {
		return nil, err
	}
	err = run.markActive()
	if err == nil {
		err = run.saveUnsynced()
	}
	if err != nil {
		return nil, errors.Join(err, run.remove(), own.Close())
	}
	release(func() { own.Close() })
	return run, nil
}

// markActive lists the run among those that [Recover] looks at.
func (run *Run) markActive() error {
	if err := os.MkdirAll(activeDir(run.runner.dirs), 0o700); err != nil {
		return err
	}
	target, err := filepath.Rel(activeDir(run.runner.dirs), run.dir)
	if err == nil {
		err = os.Symlink(target, filepath.Join(activeDir(run.runner.dirs), run.record.ID))
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (run *Run) markIdle() {
	if run.live() {
		return
	}
	_ = os.Remove(filepath.Join(activeDir(run.runner.dirs), run.record.ID)) // if it stays, Recover finds nothing to do
}

// remove deletes the run. It first leaves the list by one rename, so that it is never seen in part.
func (run *Run) remove() error {
	trash := filepath.Join(activeDir(run.runner.dirs), run.record.ID+trashSuffix)
	if err := os.MkdirAll(filepath.Dir(trash), 0o700); err != nil {
		return fmt.Errorf("cannot remove run %s: %w", run.record.Name, err)
	}
	if err := os.Rename(run.dir, trash); err != nil {
		return fmt.Errorf("cannot remove run %s: %w", run.record.Name, err)
	}
	_ = os.Remove(strings.TrimSuffix(trash, trashSuffix))
	return fsutil.RemoveAll(trash)
}
