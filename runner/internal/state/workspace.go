package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Workspace holds the runs of one of the user's directories.
type Workspace struct {
	Path   string // the user's directory, as a real path; empty if only its state is known
	Dir    string // which holds its locks, its counter, its runs and its caches
	Dirs   dirs.Dirs
	Notify func(message string) // may be nil
}

// Open returns the workspace at a real path. If its directory has been moved there, that is noted.
func Open(d dirs.Dirs, path string, notify func(string)) Workspace {
	return Workspace{Path: path, Dir: d.StateOf(path), Dirs: d, Notify: notify}
}

// Tell gives the user a notice.
func (w Workspace) Tell(message string) {
	if w.Notify != nil {
		w.Notify(message)
	}
}

// Tellf is [Workspace.Tell] with a format.
func (w Workspace) Tellf(format string, args ...any) { w.Tell(fmt.Sprintf(format, args...)) }

func (w Workspace) runsDir() string { return filepath.Join(w.Dir, "runs") }

// run returns the run of that name, not yet loaded.
func (w Workspace) run(name string) *Run {
	return &Run{Workspace: w, Dir: filepath.Join(w.runsDir(), name)}
}

// List returns the runs, oldest first. One that cannot be read is left out, with a notice.
func (w Workspace) List() ([]*Run, error) {
	entries, err := os.ReadDir(w.runsDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	home := dirs.ReadHome(w.Dir)
	var runs []*Run
	for _, e := range entries {
		run := w.run(e.Name())
		err := run.loadAt(home)
		if err == nil {
			runs = append(runs, run)
		} else if !errors.Is(err, fs.ErrNotExist) {
			w.Tellf("skipping run %s: %v", e.Name(), err)
		}
	}
	slices.SortStableFunc(runs, func(a, b *Run) int { return cmp.Compare(a.Number, b.Number) })
	return runs, nil
}

// A NotFoundError says that a workspace has no such run.
type NotFoundError struct {
	Name    string
	failure error
}

func (e *NotFoundError) Error() string { return e.failure.Error() }
func (e *NotFoundError) Unwrap() error { return e.failure }

// Find returns the run of that name, or the latest if name is empty. If there is none, it fails with a [*NotFoundError].
func (w Workspace) Find(name string) (*Run, error) {
	if dirs.CheckName(name) == nil {
		run := w.run(name)
		if err := run.Load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if run.Name == name { // A disk may ignore case.
			return run, nil
		}
	}
	runs, err := w.List()
	if err != nil {
		return nil, err
	}
	if len(runs) == 0 {
		return nil, &NotFoundError{name, w.errNoRuns()}
	}
	var names []string
	for _, run := range slices.Backward(runs) {
		if name == "" && !run.IsPart() {
			return run, nil
		}
		names = append(names, run.Name)
	}
	hint := "its runs are " + text.Some(names)
	if strings.ContainsAny(name, "./") {
		hint += "; paths go after --"
	} else if strings.Contains(name, "@") {
		hint += "; a checkpoint can only be compared, or forked to make a run of it"
	}
	return nil, &NotFoundError{name, advice.Errorf(hint, "this workspace has no run %q", name)}
}
