package state

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// What a run's directory holds. Only a sandbox's directory is ever within the agent's reach.
const (
	RecordFile      = "record.json"
	LogFile         = "log.jsonl"
	JournalFile     = "journal.json"
	OutputFile      = "output"
	SetupOutputFile = "setup-output"
	PreparedFile    = "prepared.tar"
	StoreDir        = "store"
	MainSandboxDir  = "sandbox"

	lockFile  = "lock"
	editFile  = "edit.lock"
	addedFile = "added.json"
)

const maxRecordBytes = 256 << 20

// A Run is a run's directory, and its record as it was last read. It is for one goroutine at a time.
type Run struct {
	Record
	Workspace Workspace // which lists it
	Dir       string
	Turn      Turn // is read with the record

	parts []*Run
}

// Path returns that of a file in the run's directory.
func (run *Run) Path(name string) string { return filepath.Join(run.Dir, name) }

// Store returns the store of the run's commits.
func (run *Run) Store() store.Store { return store.Store(run.Path(StoreDir)) }

// TreeWorkspace returns the workspace of the directory that the changes are to. For a part, that is a mount's source.
func (run *Run) TreeWorkspace() Workspace {
	if run.IsPart() {
		return Open(run.Workspace.Dirs, string(run.Tree), run.Workspace.Notify)
	}
	w := run.Workspace
	w.Path = string(run.Tree)
	return w
}

// SandboxDir returns the directory of the main sandbox, which for a part is its owner's.
func (run *Run) SandboxDir() string {
	return run.Workspace.run(cmp.Or(run.OwnerName, run.Name)).Path(MainSandboxDir)
}

// Volume returns the sandbox's view of the tree.
func (run *Run) Volume() volume.Dir {
	return volume.Dir(filepath.Join(run.SandboxDir(), cmp.Or(run.VolumeDir, artifact.WorkspaceDir)))
}

// Load reads the record afresh, with its paths as they are since the workspace was last moved. After a failure it is as it was.
func (run *Run) Load() error { return run.loadAt(dirs.ReadHome(run.Workspace.Dir)) }

func (run *Run) loadAt(home dirs.Home) error {
	rec, err := fsutil.ReadJSON[Record](run.Path(RecordFile), version, maxRecordBytes)
	if err == nil {
		rec.follow(home)
		rec.Denials = run.readDenials(rec.State)
		run.Record = rec
		run.loadTurn()
		return nil
	}
	// After a crash, a record that was never synced can be empty.
	if info, statErr := os.Stat(run.Path(RecordFile)); statErr == nil && info.Size() == 0 {
		return fs.ErrNotExist
	}
	return err
}

// Save writes the record durably.
func (run *Run) Save() error { return fsutil.WriteJSON(run.Path(RecordFile), run.Record, 0o600) }

// saveUnsynced is for a run that holds nothing yet.
func (run *Run) saveUnsynced() error {
	data, err := json.Marshal(run.Record)
	if err != nil {
		return err
	}
	first := run.Path(RecordFile + ".first")
	if err := os.WriteFile(first, data, 0o600); err != nil {
		return err
	}
	return os.Rename(first, run.Path(RecordFile))
}
