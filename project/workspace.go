package project

import (
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/project/internal/batch"
	"github.com/agentspec/agentspec/runner"
)

// A Workspace has the runs and batches of one directory. It reads no spec, since a broken one must not hide finished work.
type Workspace struct {
	dir      string
	stateDir string
	runs     *runner.Runner
	batches  *batch.Store
	options  Options
}

// OpenWorkspace returns that of dir, which is the directory that holds a spec, or else its workspace.root.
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

// Workspace returns the one in which the project's runs are started.
func (p *Project) Workspace() (*Workspace, error) {
	if p.path == "" {
		return nil, errNotOpened
	}
	return OpenWorkspace(p.root, p.options)
}

// WorkspaceOfSpec returns the workspace that has the runs of the spec at path, without reading it. That is the one
// of its own directory, unless its latest run had a workspace.root.
func WorkspaceOfSpec(path string, o Options) (*Workspace, error) {
	dir := fsutil.RealPath(filepath.Dir(path))
	spec := filepath.Join(dir, filepath.Base(path))
	own, err := OpenWorkspace(dir, o)
	top := git.Top(dir)
	if err != nil || top == "" {
		return own, err
	}
	found := own
	for dir != top {
		dir = filepath.Dir(dir)
		above, err := OpenWorkspace(dir, o)
		if err != nil {
			return nil, err
		}
		if started := above.runs.LastStart(spec); !started.IsZero() && started.After(found.runs.LastStart(spec)) {
			found = above
		}
	}
	return found, nil
}

func workspaceOf(runs *runner.Runner, own dirs.Dirs, o Options) *Workspace {
	at := runs.Location()
	stateDir := own.HomeDir(at.ID)
	return &Workspace{dir: at.Path, stateDir: stateDir, runs: runs, batches: batch.Open(stateDir, runs, o.tell), options: o}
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
