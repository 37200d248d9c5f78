package state

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// This file is about workspaces whose directories have been moved, deleted or replaced. See [dirs.Home].

// All returns every workspace that has runs, by path.
func All(d dirs.Dirs, notify func(string)) []Workspace {
	var all []Workspace
	for _, home := range d.Homes() {
		if !dirs.HoldsWork(home.Dir) {
			continue
		}
		w := Workspace{Path: home.Path(), Dir: home.Dir, Dirs: d}
		if w.Path == "" {
			w.Path = w.pathInRecords()
		}
		w.Notify = notify
		all = append(all, w)
	}
	slices.SortStableFunc(all, func(a, b Workspace) int { return cmp.Compare(a.Path, b.Path) })
	return all
}

// pathInRecords returns the path of a workspace of which only the first release has stored anything.
func (w Workspace) pathInRecords() string {
	runs, _ := w.List() // Without them, the path is not known.
	for _, run := range runs {
		if !run.IsPart() {
			return string(run.Tree)
		}
	}
	return ""
}

// ID returns the name by which the workspace is known when its path no longer leads to it.
func (w Workspace) ID() string { return filepath.Base(w.Dir) }

// Gone reports whether the workspace's directory is no longer at its path. Another may be.
func (w Workspace) Gone() bool {
	_, err := os.Stat(w.Path)
	return err != nil || !dirs.ReadHome(w.Dir).IsOf(w.Path)
}

// CheckPresent fails if the workspace's directory has left its path, so that no other is read or written in its place.
func (w Workspace) CheckPresent() error {
	if !w.Gone() {
		return nil
	}
	hint := "go on where it is now; if its runs are not listed there, bring them with  agentspec adopt " + w.ID()
	return advice.Errorf(hint, "the workspace that was at %s has been moved or deleted", w.Path)
}

// Adopt makes w's directory that of gone, whose own has left its path.
func (w Workspace) Adopt(gone Workspace) error {
	if !gone.Gone() {
		return advice.Errorf("work on its runs there", "the workspace %s is still in its place", gone.Path)
	}
	if dirs.HoldsWork(w.Dir) {
		return advice.Errorf("apply and discard them first", "%s has runs of its own", w.Path)
	}
	if err := dirs.ReadHome(w.Dir).Retire(); err != nil {
		return err
	}
	return dirs.ReadHome(gone.Dir).HandOver(gone.Path, w.Path)
}

// errNoRuns has a hint that names the workspaces that this one may be the successor of, as after a move to another disk.
func (w Workspace) errNoRuns() error {
	problem := errors.New("this workspace has no runs")
	var paths []string
	for _, other := range All(w.Dirs, nil) {
		if other.Gone() {
			paths = append(paths, other.Path)
		}
	}
	if len(paths) == 0 {
		return advice.Wrap(problem, "start one with  agentspec run")
	}
	return advice.About(advice.GoneRuns, text.Some(paths), problem, "the runs of what was at "+text.Some(paths)+" are kept")
}

// follow brings the record's paths up to where its workspace now is.
func (rec *Record) follow(home dirs.Home) {
	if rec.IsPart() {
		rec.followMount(home)
		return
	}
	was := string(rec.Tree)
	if home.Path() == "" || home.Path() == was {
		return
	}
	if was != "" && fsutil.Within(string(rec.Spec), was) {
		rec.Spec = treepath.Path(home.Path() + strings.TrimPrefix(string(rec.Spec), was))
	}
	rec.Tree = treepath.Path(home.Path())
}

// followMount finds the source of a copied mount that was moved together with the workspace.
func (rec *Record) followMount(home dirs.Home) {
	for _, former := range home.FormerPaths() {
		relative, err := filepath.Rel(former, string(rec.Tree))
		if err != nil {
			continue
		}
		if now := filepath.Join(home.Path(), relative); rec.TreePlace.MovedTo(string(rec.Tree), now) {
			rec.Tree = treepath.Path(now)
			rec.Of = now
			return
		}
	}
}
