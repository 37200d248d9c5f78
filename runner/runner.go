// Package runner executes an artifact and keeps what it changed.
//
// [Runner.Run] starts a sandbox on a private copy of the workspace. The [Run]
// that it leaves can be shown, applied or discarded, by this process or a later
// one. There is no daemon: one process supervises a run and holds its lock, and
// [Recover] finishes what a killed one left.
//
// The runner makes no grants. The caller must have had the artifact's approved.
package runner

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/dirs"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/text"
)

// A Runner holds the runs of one workspace.
type Runner struct {
	workspace string
	dirs      dirs.Dirs
	notify    Notify
	state     string    // if set, in the place of the directory that belongs to workspace
	engines   *sync.Map // what asks about each target's, once
}

// Notify tells the user something that is not an error. The text is not escaped.
type Notify func(message string)

// New returns the runner for a workspace, which is a real path.
func New(workspace string, notify Notify) (*Runner, error) {
	d, err := dirs.Find()
	return &Runner{workspace: workspace, dirs: d, notify: notify, engines: new(sync.Map)}, err
}

func (r *Runner) notifyf(format string, args ...any) { r.notify(fmt.Sprintf(format, args...)) }

// dir holds the workspace's lock, its counter and its runs.
func (r *Runner) dir() string {
	if r.state != "" {
		return r.state
	}
	sum := sha256.Sum256([]byte(r.workspace))
	return filepath.Join(r.dirs.State, "workspaces", hex.EncodeToString(sum[:10]))
}

func (r *Runner) runDir(name string) string { return filepath.Join(r.dir(), "runs", name) }

// Forget deletes all that is stored of the workspace, none of whose runs may be running. It is for a scratch workspace.
func (r *Runner) Forget() error { return fsutil.RemoveAll(r.dir()) }

// List returns the workspace's runs, oldest first.
func (r *Runner) List() ([]*Run, error) {
	entries, err := os.ReadDir(r.runDir(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var runs []*Run
	for _, e := range entries {
		run := &Run{runner: r, dir: r.runDir(e.Name())}
		if err := run.load(); err == nil {
			runs = append(runs, run)
		} else if !errors.Is(err, fs.ErrNotExist) {
			r.notifyf("skipping run %s: %v", e.Name(), err)
		}
	}
	slices.SortStableFunc(runs, func(a, b *Run) int { return cmp.Compare(a.record.Number, b.record.Number) })
	return runs, nil
}

// Find returns the run of that name, or the latest if name is empty.
func (r *Runner) Find(name string) (*Run, error) {
	runs, err := r.List()
	if err != nil {
		return nil, err
	}
	if len(runs) == 0 {
		return nil, advice.Errorf("start one with  agentspec run", "this workspace has no runs")
	}
	var names []string
	for _, run := range slices.Backward(runs) {
		if name == "" && run.record.Owner == "" || run.record.Name == name {
			return run, nil
		}
		names = append(names, run.record.Name)
	}
	return nil, advice.Errorf("its runs are "+text.Some(names)+"; apply takes paths after --", "this workspace has no run %q", name)
}
