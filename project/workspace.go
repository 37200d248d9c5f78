package project

import (
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/project/internal/batch"
	"github.com/agentspec/agentspec/runner"
)

// A Workspace has the runs and batches of one directory. It reads no spec, since a broken one must not hide finished work.
type Workspace struct {
	dir      string
	stateDir string
	runs     *runner.Runner
	batches  *batch.Store
}

// OpenWorkspace returns that of dir, which is the directory that holds a spec.
func OpenWorkspace(dir string, o Options) (*Workspace, error) {
	own, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	runs, err := o.runner(dir)
	if err != nil {
		return nil, err
	}
	return workspaceOf(runs, own, o), nil
}

func workspaceOf(runs *runner.Runner, own dirs.Dirs, o Options) *Workspace {
	at := runs.Location()
	stateDir := own.HomeDir(at.ID)
	return &Workspace{dir: at.Path, stateDir: stateDir, runs: runs, batches: batch.Open(stateDir, runs, o.tell)}
}

func (w *Workspace) holdsWork() bool { return dirs.HoldsWork(w.stateDir) }

// Dir returns its real path.
func (w *Workspace) Dir() string { return w.dir }

// Runs returns the runner with which its runs are listed, shown, applied and discarded. Its Recover finishes the runs whose
// process has died, as the command does whenever it starts. What is started through it directly has had no approval.
func (w *Workspace) Runs() *runner.Runner { return w.runs }

// Batches returns its batches, oldest first.
func (w *Workspace) Batches() (list []*Batch) {
	for _, b := range w.batches.List() {
		list = append(list, &Batch{b})
	}
	return list
}

// FindBatch returns the batch of that name, or nil if there is none.
func (w *Workspace) FindBatch(name string) (*Batch, error) {
	b, err := w.batches.Find(name)
	if b == nil {
		return nil, err
	}
	return &Batch{b}, nil
}
