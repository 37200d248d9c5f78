// Package runner executes an artifact and keeps what it changed.
//
// Begin with [Open]. [Runner.Start] starts a sandbox on a private copy of the workspace, and returns a [Session].
// [Runner.Run] does the same with the signals and the terminal of the process. The [Run] that either leaves can be
// shown, applied or discarded, by this process or a later one. There is no daemon: one process supervises a run
// and holds its lock, and [Recover] finishes what a killed one left.
//
// The runner makes no grants. The caller must have had the artifact's approved, which package project does.
// The runner only refuses what no approval can allow, such as a mount of the home directory.
//
// Unless [Options] say otherwise, state lies where the agentspec command keeps it:
// below $AGENTSPEC_HOME, or else in the XDG directories.
// A sandbox needs agentspec-guest of the same release: at $AGENTSPEC_GUEST, beside the program, or on PATH.
package runner

import (
	"context"
	"log/slog"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/supervise"
)

// A Runner holds the runs of one workspace. Several goroutines may use it at once.
type Runner struct {
	supervisor supervise.Supervisor
	logger     *slog.Logger
	clipboard  bool // output may use a terminal's clipboard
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

// Open returns the runner for the directory that holds a spec, or else its workspace.root. It need not be closed.
// A directory that has been moved or renamed keeps its runs. Open writes nothing but a note of whose they are.
func Open(workspace string, o Options) (*Runner, error) {
	d, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	w := state.Open(d, fsutil.RealPath(workspace), o.Notify)
	return &Runner{supervisor: supervise.New(w), logger: o.Logger}, nil
}

func (r *Runner) workspace() state.Workspace { return r.supervisor.Workspace }

func (r *Runner) logged(ctx context.Context) context.Context {
	return fsutil.WithLockNotices(debug.With(ctx, r.logger), r.workspace().Notify)
}

// AllowClipboard lets output write a terminal's clipboard and ask for it. Without it, the sequences that do so are left
// out of all that r and its runs write to a terminal. Pipes and files always get every byte. Call it before r is shared.
func (r *Runner) AllowClipboard() { r.clipboard = true }

// List returns the workspace's runs, oldest first. One that cannot be read is left out, with a notice.
func (r *Runner) List() ([]*Run, error) {
	stored, err := r.workspace().List()
	var runs []*Run
	for _, s := range stored {
		runs = append(runs, r.wrap(s))
	}
	return runs, err
}

// LastStart returns when the latest run of the spec at a real path was started, or the zero time if it has none here.
func (r *Runner) LastStart(spec string) (last time.Time) {
	w := r.workspace()
	w.Notify = nil
	runs, _ := w.List() // Whoever lists them is told what cannot be read.
	for _, run := range runs {
		if string(run.Spec) == spec && run.Started.After(last) {
			last = run.Started
		}
	}
	return last
}

// Find returns the run of that name, or the latest if name is empty. If there is none, it fails with a [*NotFoundError].
func (r *Runner) Find(name string) (*Run, error) {
	stored, err := r.workspace().Find(name)
	return r.wrap(stored), publicError(err)
}

// Allow adds a rule, which the user has approved, to the running sandboxes of the spec at a real path. It returns their names.
func (r *Runner) Allow(ctx context.Context, spec string, rule egress.Rule) (names []string, err error) {
	return r.workspace().Allow(r.logged(ctx), spec, rule)
}

// Recover finishes what killed processes left, in any workspace: it stops
// their sandboxes, records their changes, and undoes their unfinished applies.
// Call it at the start of a program. What it finds, and cannot mend, goes to notify, as in [Options].
func Recover(ctx context.Context, notify func(message string)) {
	if d, err := dirs.Find(); err == nil {
		changes.Recover(fsutil.WithLockNotices(ctx, notify), d, notify)
	}
}

// Recover is the package's [Recover] for the state directory that r was opened with.
func (r *Runner) Recover(ctx context.Context) {
	changes.Recover(r.logged(ctx), r.workspace().Dirs, r.workspace().Notify)
}
