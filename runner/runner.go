// Package runner executes an artifact and keeps what it changed.
//
// [Runner.Run] starts a sandbox on a private copy of the workspace. The [Run]
// that it leaves can be shown, applied or discarded, by this process or a later
// one. There is no daemon: one process supervises a run and holds its lock, and
// [Recover] finishes what a killed one left.
//
// The runner makes no grants. The caller must have had the artifact's approved.
//
// State lies where the agentspec command keeps it: below $AGENTSPEC_HOME, or else in the XDG directories.
// A sandbox needs agentspec-guest of the same release: at $AGENTSPEC_GUEST, beside the program, or on PATH.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Runner holds the runs of one workspace. Several goroutines may use it at once.
type Runner struct {
	workspace string
	dirs      dirs.Dirs
	notify    func(message string)
	logger    *slog.Logger
	state     string // if set, in the place of the directory that belongs to workspace
	engines   *engines
	tidied    *atomic.Int64 // when it last did, in Unix seconds; nil if it never does
	clipboard bool          // output may use a terminal's clipboard
}

// Options say where a [Runner] keeps its state and whom it tells what. The zero value is that of the agentspec command.
type Options struct {
	// Root, if set, takes the place of $AGENTSPEC_HOME.
	Root string
	// Logger, if set, gets each stage's time and each decision, at the level Debug. It never gets a secret.
	Logger *slog.Logger
	// Notify, if set, is told what the user should know and is no error.
	// Its text is not escaped, and it may be called from several goroutines.
	Notify func(message string)
}

// New is [Open] with only [Options.Notify] set.
func New(workspace string, notify func(message string)) (*Runner, error) {
	return Open(workspace, Options{Notify: notify})
}

// Open returns the runner for the directory that holds a spec. It writes nothing, and need not be closed.
func Open(workspace string, o Options) (*Runner, error) {
	d, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	return &Runner{
		workspace: fsutil.RealPath(workspace), dirs: d, notify: orSilent(o.Notify), logger: o.Logger,
		engines: &engines{known: map[plan.Target]artifact.Engine{}}, tidied: new(atomic.Int64),
	}, nil
}

func orSilent(notify func(string)) func(string) {
	if notify == nil {
		return func(string) {}
	}
	return notify
}

func (r *Runner) notifyf(format string, args ...any) { r.notify(fmt.Sprintf(format, args...)) }

// dir holds the workspace's lock, its counter and its runs.
func (r *Runner) dir() string {
	if r.state != "" {
		return r.state
	}
	return r.dirs.StateOf(r.workspace)
}

func (r *Runner) runDir(name string) string { return filepath.Join(r.dir(), "runs", name) }

// List returns the workspace's runs, oldest first. One that cannot be read is left out, with a notice.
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

// Find returns the run of that name, or the latest if name is empty. If there is none, it fails with a [*NotFoundError].
func (r *Runner) Find(name string) (*Run, error) {
	if dirs.CheckName(name) == nil {
		run := &Run{runner: r, dir: r.runDir(name)}
		if err := run.load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if run.record.Name == name { // a disk may ignore case
			return run, nil
		}
	}
	runs, err := r.List()
	if err != nil {
		return nil, err
	}
	if len(runs) == 0 {
		return nil, &NotFoundError{Name: name, failure: advice.Errorf("start one with  agentspec run", "this workspace has no runs")}
	}
	var names []string
	for _, run := range slices.Backward(runs) {
		if name == "" && run.record.Owner == "" {
			return run, nil
		}
		names = append(names, run.record.Name)
	}
	hint := "its runs are " + text.Some(names)
	if strings.ContainsAny(name, "./") {
		hint += "; only apply takes paths, after --"
	}
	return nil, &NotFoundError{Name: name, failure: advice.Errorf(hint, "this workspace has no run %q", name)}
}

// A lockMode is [fsutil.Lock] or [fsutil.LockShared].
type lockMode func(context.Context, string) (*flock.Flock, error)

// lockTree is held alone to write the work tree, and shared to copy it.
func (r *Runner) lockTree(ctx context.Context, mode lockMode) (*flock.Flock, error) {
	return r.lockWorkspace(ctx, "tree.lock", mode)
}

func (r *Runner) lockWorkspace(ctx context.Context, name string, mode lockMode) (*flock.Flock, error) {
	if err := os.MkdirAll(r.runDir(""), 0o700); err != nil {
		return nil, advice.Wrap(err, "set AGENTSPEC_HOME to a directory that you can write")
	}
	return mode(ctx, filepath.Join(r.dir(), name))
}
