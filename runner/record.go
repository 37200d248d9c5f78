package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
	"github.com/agentspec/agentspec/targets/artifact"
)

// recordVersion covers all of a run's directory.
const recordVersion = 1

// keptRuns is how many runs with nothing left to apply stay listed.
const keptRuns = 10

const lockRetry = 10 * time.Millisecond

// What a run's directory holds. Only the sandbox's directory is ever within the agent's reach.
const (
	recordFile   = "record.json"
	lockFile     = "lock"
	logFile      = "log.jsonl"
	addedFile    = "added.json"
	journalFile  = "journal.json"
	baselineFile = "baseline"
	storeDir     = "store"
	sandboxDir   = "sandbox"
)

// A State is how far a run has come.
type State string

// The states of a run.
const (
	Preparing  State = "preparing"
	Running    State = "running"
	Unchanged  State = "unchanged"  // it ended and changed nothing
	Unapplied  State = "unapplied"  // it holds changes that have not been applied
	Applied    State = "applied"    // all of its changes have been
	Unrecorded State = "unrecorded" // its changes could not be recorded, and its copy is kept
)

// Info is what a listing shows of a run.
type Info struct {
	Name    string            `json:"name"`
	State   State             `json:"state"`
	Target  plan.Target       `json:"target"`
	Command []string          `json:"command"`
	Started time.Time         `json:"started"`
	Ended   time.Time         `json:"ended,omitzero"`
	Exit    *int              `json:"exit,omitempty"`  // nil while it runs, and if its runner was killed
	Ports   map[uint16]uint16 `json:"ports,omitempty"` // of the host's loopback, by the sandbox's
	Files   int               `json:"files"`           // how many it changed
}

// A record is all that is stored of a run besides files.
type record struct {
	Version int `json:"version"`
	Info
	ID        string             `json:"id"`
	Number    int                `json:"number"`
	Workspace store.Path         `json:"workspace"`
	Spec      store.Path         `json:"spec"`
	Commands  *artifact.Commands `json:"commands,omitempty"` // set while there may be a sandbox to remove
	Watched   risk.Watched       `json:"watched,omitempty"`
	Prefix    store.Path         `json:"prefix,omitempty"` // of the workspace within its repository

	HasSecrets bool              `json:"hasSecrets,omitempty"`
	Leaks      map[string]string `json:"leaks,omitempty"` // changes that hold one, by leakKey

	LeftOut  []string `json:"leftOut,omitempty"`  // notices of what was not recorded
	KeepCopy bool     `json:"keepCopy,omitempty"` // some of that may be work, so the copy outlasts an apply

	Baseline store.OID `json:"baseline,omitempty"`
	Result   store.OID `json:"result,omitempty"`
	Applied  store.OID `json:"applied,omitempty"` // the baseline, plus what has been applied
}

// A Run is one execution of a sandbox, and its changes.
type Run struct {
	runner *Runner
	dir    string
	record record

	// Only in the process that ran it.
	vault  *secret.Vault
	stream *workspace.Stream
}

// Info describes the run as it was when it was last read.
func (run *Run) Info() Info { return run.record.Info }

func (run *Run) path(names ...string) string {
	return filepath.Join(append([]string{run.dir}, names...)...)
}

func (run *Run) store() store.Store { return store.Store(run.path(storeDir)) }

func (run *Run) load() (err error) {
	run.record, err = fsutil.ReadJSON[record](run.path(recordFile), recordVersion, 64<<20)
	return err
}

func (run *Run) save() error { return fsutil.WriteJSON(run.path(recordFile), run.record, 0o600) }

// lock waits for a lock file. The kernel drops the lock when its holder dies,
// so no process id is stored and none can go stale.
func lock(ctx context.Context, path string) (*flock.Flock, error) {
	l := flock.New(path)
	_, err := l.TryLockContext(ctx, lockRetry)
	return l, err
}

// A lockMode is exclusive or shared.
type lockMode func(*flock.Flock, context.Context, time.Duration) (bool, error)

// lockTree is held alone to write the work tree, and shared to copy it.
func (r *Runner) lockTree(ctx context.Context, mode lockMode) (*flock.Flock, error) {
	return r.lockWorkspace(ctx, "tree.lock", mode)
}

func (r *Runner) lockWorkspace(ctx context.Context, name string, mode lockMode) (*flock.Flock, error) {
	if err := os.MkdirAll(r.runDir(""), 0o700); err != nil {
		return nil, advice.Wrap(err, "set AGENTSPEC_HOME to a directory that you can write")
	}
	l := flock.New(filepath.Join(r.dir(), name))
	_, err := mode(l, ctx, lockRetry)
	return l, err
}

var runName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// CheckName reports whether a run can be called name.
func CheckName(name string) error {
	if !runName.MatchString(name) {
		return advice.Errorf("use up to 64 letters, digits, dots, dashes and underscores, with a letter or digit first", "%q cannot be a run's name", name)
	}
	return nil
}

func newID() string { return "agentspec-" + strings.ToLower(rand.Text()[:12]) }

// create makes a run's directory and returns it locked. With no name, its number is its name.
func (r *Runner) create(ctx context.Context, spec string, info Info) (*Run, *flock.Flock, error) {
	all, err := r.lockWorkspace(ctx, lockFile, (*flock.Flock).TryLockContext)
	if err != nil {
		return nil, nil, err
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
	if info.Name == "" {
		info.Name = strconv.Itoa(number)
	} else if err := CheckName(info.Name); err != nil {
		return nil, nil, err
	} else if taken(info.Name) {
		return nil, nil, advice.Errorf("choose another name, or drop that run:  agentspec discard "+info.Name, "there is a run %s already", info.Name)
	}
	run := &Run{runner: r, dir: r.runDir(info.Name), record: record{Spec: store.Path(spec), Version: recordVersion, Info: info, ID: newID(), Number: number, Workspace: store.Path(r.workspace)}}
	if err := errors.Join(os.WriteFile(counter, []byte(strconv.Itoa(number)), 0o600), fsutil.RemoveAll(run.dir), os.Mkdir(run.dir, 0o700)); err != nil {
		return nil, nil, err
	}
	own, err := lock(ctx, run.path(lockFile))
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(run.markActive(), run.save()); err != nil {
		return nil, nil, errors.Join(err, run.remove(), own.Close())
	}
	return run, own, nil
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
	_ = os.Remove(filepath.Join(activeDir(run.runner.dirs), run.record.ID)) // if it stays, Recover finds nothing to do
}

// remove deletes the run. It first leaves the list by one rename, so that it is never seen in part.
func (run *Run) remove() error {
	trash := filepath.Join(activeDir(run.runner.dirs), run.record.ID+trashSuffix)
	if err := errors.Join(os.MkdirAll(filepath.Dir(trash), 0o700), os.Rename(run.dir, trash)); err != nil {
		return fmt.Errorf("cannot remove run %s: %w", run.record.Name, err)
	}
	run.markIdle()
	return fsutil.RemoveAll(trash)
}

// forgetOld drops all but the latest of the runs that have nothing left to apply.
func (r *Runner) forgetOld() {
	runs, _ := r.List()
	runs = slices.DeleteFunc(runs, func(run *Run) bool { return run.record.State != Unchanged && run.record.State != Applied })
	for _, run := range runs[:max(0, len(runs)-keptRuns)] {
		l := flock.New(run.path(lockFile))
		if ok, _ := l.TryLock(); ok {
			_ = run.remove() // the next run tries again
			l.Close()
		}
	}
}
