package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// activeDir holds a symlink to each run that some process is at work on, and the runs that are being deleted.
// So recovery need not read every run of every workspace.
func activeDir(d dirs.Dirs) string { return filepath.Join(d.State, "active") }

const trashSuffix = ".trash"

func (run *Run) activeLink() string { return filepath.Join(activeDir(run.Workspace.Dirs), run.ID) }

// SetActive lists the run among those that recovery looks at.
func (run *Run) SetActive() error {
	dir := activeDir(run.Workspace.Dirs)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	target, err := filepath.Rel(dir, run.Dir)
	if err != nil {
		return err
	}
	err = os.Symlink(target, run.activeLink())
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// SetIdle takes the run off that list, unless it is going on.
func (run *Run) SetIdle() {
	if !run.State.Live() {
		_ = os.Remove(run.activeLink()) // If it stays, recovery finds nothing to do.
	}
}

// ActiveIDs lists the entries of the active list, of every workspace.
func ActiveIDs(d dirs.Dirs) []string {
	entries, _ := os.ReadDir(activeDir(d)) // It is absent at first.
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.Name()
	}
	return ids
}

// IfAbandoned calls settle with the lock held if no process holds the run behind an entry of the active list.
// It drops an entry that has no run, and finishes a killed apply of a run that is held.
func IfAbandoned(ctx context.Context, d dirs.Dirs, id string, notify func(string), settle func(*Run)) {
	link := filepath.Join(activeDir(d), id)
	dir := fsutil.RealPath(link)
	run := &Run{Workspace: Workspace{Dir: filepath.Dir(filepath.Dir(dir)), Dirs: d, Notify: notify}, Dir: dir}
	lock := flock.New(run.Path(lockFile))
	defer lock.Close()
	free, err := lock.TryLock()
	if !free && !errors.Is(err, fs.ErrNotExist) {
		run.tryFinishApply(ctx)
		return
	}
	err = run.Load()
	switch {
	case strings.HasSuffix(id, trashSuffix), errors.Is(err, fs.ErrNotExist), err == nil && run.ID != id:
		_ = fsutil.RemoveAll(link)
	case err == nil:
		settle(run)
	}
}

// IsActive reports whether the run is on the active list.
func (run *Run) IsActive() bool {
	_, err := os.Lstat(run.activeLink())
	return run.ID != "" && err == nil
}
