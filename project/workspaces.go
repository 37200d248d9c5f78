package project

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// FindWorkspace returns the workspace that dir lies in, which need not have a spec. It is that of the nearest spec,
// unless that has no runs and a nearer directory has. With no spec, it is the nearest directory of the repository
// that has runs, or else the only one.
func FindWorkspace(dir string, o Options) (*Workspace, error) {
	dir = fsutil.RealPath(dir)
	spec, err := compiler.Find(dir)
	if err != nil {
		return findWithoutSpec(dir, o)
	}
	ofSpec, err := WorkspaceOfSpec(spec, o)
	if err != nil || ofSpec.holdsWork() || dir == ofSpec.dir {
		return ofSpec, err
	}
	nearer, err := nearestWithWork(dir, ofSpec.dir, o)
	return cmp.Or(nearer, ofSpec), err
}

func findWithoutSpec(dir string, o Options) (*Workspace, error) {
	top := git.Top(dir)
	w, err := nearestWithWork(dir, top, o)
	if w != nil || err != nil {
		return w, err
	}
	if top == "" {
		return OpenWorkspace(dir, o)
	}
	own, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	if paths := own.WorkspacesIn(top); len(paths) == 1 {
		return OpenWorkspace(paths[0], o)
	}
	return OpenWorkspace(top, o)
}

// nearestWithWork looks from dir up to top, or to the root if top is empty. It returns nil if no directory has runs.
func nearestWithWork(dir, top string, o Options) (*Workspace, error) {
	for at := dir; ; at = filepath.Dir(at) {
		w, err := OpenWorkspace(at, o)
		if err != nil || w.holdsWork() {
			return w, err
		}
		if at == top || at == filepath.Dir(at) {
			return nil, nil
		}
	}
}

// Workspaces returns all of the user's workspaces that have runs, by path. Their directories may be gone.
func Workspaces(o Options) ([]*Workspace, error) {
	own, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	runners, err := runner.OpenAll(o.runnerOptions())
	var all []*Workspace
	for _, runs := range runners {
		all = append(all, workspaceOf(runs, own, o))
	}
	return all, err
}

// LookupWorkspace returns the workspace that name stands for: the ID of its [runner.Location], a directory in it,
// or the path at which it was last seen, unless another workspace has runs there now.
func LookupWorkspace(name string, o Options) (*Workspace, error) {
	all, err := Workspaces(o)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(w *Workspace) bool { return w.runs.Location().ID == name }); i >= 0 {
		return all[i], nil
	}
	var present *Workspace
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		present, err = FindWorkspace(name, o)
		if err != nil || present.holdsWork() {
			return present, err
		}
	}
	path := fsutil.RealPath(name)
	former := slices.DeleteFunc(all, func(w *Workspace) bool { return w.dir != path })
	switch {
	case len(former) == 1:
		return former[0], nil
	case len(former) > 1:
		var ids []string
		for _, w := range former {
			ids = append(ids, w.runs.Location().ID)
		}
		return nil, advice.Errorf("name one by its id: "+text.Some(ids), "several workspaces were at %s", path)
	case present != nil:
		return present, nil
	}
	return nil, advice.About(advice.Workspaces, "", fmt.Errorf("there is no workspace %q", name), "list the workspaces")
}
