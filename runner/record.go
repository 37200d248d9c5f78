package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// recordVersion covers all of a run's directory.
const recordVersion = 1

// keptRuns is how many runs with nothing left to apply stay listed.
const keptRuns = 10

// What a run's directory holds. Only the sandbox's directory is ever within the agent's reach.
const (
	recordFile   = "record.json"
	lockFile     = "lock"
	logFile      = "log.jsonl"
	addedFile    = "added.json"
	journalFile  = "journal.json"
	editFile     = "edit.lock"
	outputFile   = "output"
	preparedFile = "prepared.tar"
	storeDir     = "store"
	sandboxDir   = "sandbox"
)

// A State is how far a run has come.
type State string

// The states of a run.
const (
	Preparing  State = "preparing"  // its sandbox is being made
	Running    State = "running"    // its sandbox has been started
	Unchanged  State = "unchanged"  // it ended and changed nothing
	Unapplied  State = "unapplied"  // it holds changes that have not been applied
	Applied    State = "applied"    // all of its changes have been
	Unrecorded State = "unrecorded" // its changes could not be recorded, and its copy is kept
)

// Live reports whether the run is going on.
func (s State) Live() bool { return s == Preparing || s == Running }

// Info is what a listing shows of a run.
type Info struct {
	Name    string            `json:"name"`            // unique in its workspace
	State   State             `json:"state"`           // as of the last reading
	Target  plan.Target       `json:"target"`          // on which it was last started
	Agent   string            `json:"agent,omitempty"` // the name of the spec's, if it has one
	Command []string          `json:"command"`         // with secrets masked
	Started time.Time         `json:"started"`         // for the first time
	Ended   time.Time         `json:"ended,omitzero"`  // zero while it runs
	Exit    *int              `json:"exit,omitempty"`  // as agentspec run exits; nil while it runs, and if its runner was killed
	Ports   map[uint16]uint16 `json:"ports,omitempty"` // of the host's loopback, by the sandbox's
	Of      string            `json:"of,omitempty"`    // for the changes to a copied mount: its source
	Files   int               `json:"files"`           // how many it changed

	// Unprepared says that prepare has not ended well. Such a run holds no work, and cannot be resumed.
	Unprepared bool `json:"unprepared,omitempty"`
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
	Uses      []risk.Use         `json:"uses,omitempty"`   // what each spec that it ran under uses with more rights than the agent has
	Prefix    store.Path         `json:"prefix,omitempty"` // of the workspace within its repository
	Head      string             `json:"head,omitempty"`   // the user's commit that it started from
	Foreign   bool               `json:"foreign,omitempty"`
	Kept      bool               `json:"kept,omitempty"` // it is dropped only by age, or when the user asks

	Parts  []string `json:"parts,omitempty"`
	Owner  string   `json:"owner,omitempty"`  // of a part
	Volume string   `json:"volume,omitempty"` // likewise: its directory in the owner's sandbox

	Fetched    []string          `json:"fetched,omitempty"` // the ignored paths that prepare made
	Caches     map[string]string `json:"caches,omitempty"`  // the pool of each volume that is a cache
	CachesKept bool              `json:"cachesKept,omitempty"`

	HasSecrets bool              `json:"hasSecrets,omitempty"`
	Leaks      map[string]string `json:"leaks,omitempty"` // why a change may hold one, by leakKey

	Lost        []string `json:"lost,omitempty"`        // notices of what never reached the host
	LeftOut     []string `json:"leftOut,omitempty"`     // and of what was not recorded
	OtherRefs   bool     `json:"otherRefs,omitempty"`   // the sandbox has commits that are not among the changes
	MayHoldWork bool     `json:"mayHoldWork,omitempty"` // some of that may be work

	// Commits of its store.
	Origin   store.OID          `json:"origin,omitempty"`   // the files that the sandbox first got
	Baseline store.OID          `json:"baseline,omitempty"` // the same, with all that is not the agent's doing
	Result   store.OID          `json:"result,omitempty"`
	Applied  store.OID          `json:"applied,omitempty"`  // the baseline, with what has been applied
	Seen     store.OID          `json:"seen,omitempty"`     // the work tree as the run last knew it
	Branched store.OID          `json:"branched,omitempty"` // the last result that was put on a branch
	Commits  []workspace.Commit `json:"commits,omitempty"`  // the agent's own
	Outgrown bool               `json:"outgrown,omitempty"` // it was shown while it ran, and changed more before it ended
	Pending  int                `json:"pending,omitempty"`  // the files in which the result differs from what has been applied
	Shown    time.Time          `json:"shown,omitzero"`     // while it runs: when the result was recorded, unless it has been applied since
}

// A Run is one sandbox's life, over however many starts, and its changes. It is for one goroutine at a time;
// any number of Runs, in any process, may stand for the same one.
type Run struct {
	runner *Runner
	dir    string
	record record
	parts  []*Run

	// Only in the process that runs it.
	vault    *secret.Vault
	stream   *workspace.Stream
	baseline *workspace.Baseline
}

// Info describes the run as it was when it was last read.
func (run *Run) Info() Info { return run.record.Info }

func (run *Run) live() bool { return run.record.State.Live() }

func (run *Run) path(names ...string) string {
	return filepath.Join(append([]string{run.dir}, names...)...)
}

func (run *Run) store() store.Store { return store.Store(run.path(storeDir)) }

// tree returns the directory of the user's that the changes are to.
func (run *Run) tree() string { return string(run.record.Workspace) }

func (run *Run) treeRunner() *Runner {
	return &Runner{workspace: run.tree(), dirs: run.runner.dirs, notify: run.runner.notify}
}

func (run *Run) sandboxDir() string {
	return filepath.Join(filepath.Dir(run.dir), cmp.Or(run.record.Owner, run.record.Name), sandboxDir)
}

// volume returns the sandbox's view of the tree.
func (run *Run) volume() volume.Dir {
	return volume.Dir(filepath.Join(run.sandboxDir(), cmp.Or(run.record.Volume, artifact.WorkspaceDir)))
}

func (run *Run) load() error {
	rec, err := fsutil.ReadJSON[record](run.path(recordFile), recordVersion, 256<<20)
	if err == nil {
		run.record = rec
	} else if info, statErr := os.Stat(run.path(recordFile)); statErr == nil && info.Size() == 0 { // see saveUnsynced
		return fs.ErrNotExist
	}
	return err
}

// edit changes the record of a run that another process may be applying meanwhile.
func (run *Run) edit(ctx context.Context, change func() error) error {
	l, err := run.lockEdit(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	if err := change(); err != nil {
		return err
	}
	return run.save()
}

// lockEdit reads the record afresh, having finished any apply that was interrupted.
func (run *Run) lockEdit(ctx context.Context) (*flock.Flock, error) {
	l, err := fsutil.Lock(ctx, run.path(editFile))
	if err == nil {
		err = run.load()
	}
	if err == nil {
		err = run.settleApply(ctx)
	}
	if err != nil {
		l.Close()
	}
	return l, err
}

func (run *Run) save() error { return fsutil.WriteJSON(run.path(recordFile), run.record, 0o600) }

// saveUnsynced is for a run that holds nothing yet.
func (run *Run) saveUnsynced() error {
	data, err := json.Marshal(run.record)
	if err != nil {
		return err
	}
	if err := os.WriteFile(run.path(recordFile+".first"), data, 0o600); err != nil {
		return err
	}
	return os.Rename(run.path(recordFile+".first"), run.path(recordFile))
}
